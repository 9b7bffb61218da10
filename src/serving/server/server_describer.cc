#include "serving/server/server_describer.h"

#include <algorithm>
#include <optional>
#include <string>

#include "base/core/text.h"
#include "diagnosis/console/patterns.h"
#include "diagnosis/deployment/limits.h"
#include "diagnosis/logs/keyword_set.h"
#include "diagnosis/results/server_settings.h"

namespace stepscope::server {
namespace {

// Returns the flags as an engine would report them: "--max-num-seqs 4" is max_num_seqs, and "--no-x" makes x false.
Json SettingsOfFlags(const LaunchCommand& command) {
  Json settings = Json::object();
  for (const FlagUse& use : command.flags()) {
    const Words names = NamesOfFlag(use.name, *command.engine());
    const std::string name = FlagName(names.front());
    const std::string key = Replaced(name.substr(std::min(name.size(), name.find_first_not_of('-'))), "-", "_");
    const std::optional<std::string> value = command.Flag(names);
    if (key.starts_with("no_")) {
      settings[key.substr(3)] = false;
    } else if (const Json parsed = ParseJson(value.value_or("")); value) {
      settings[key] = value->empty() ? Json(true) : parsed.is_object() ? parsed : Json(*value);
    }
  }
  return settings;
}

}  // namespace

ServerDescriber::ServerDescriber(const LaunchCommand& command, const Json& info)
    : engine_(command.engine()), settings_{results::FlattenServerInfo(info)} {
  if (engine_ != nullptr) settings_.values.merge(results::FlattenServerInfo(SettingsOfFlags(command)));
}

ServerDescriber::ServerDescriber(const Server& server)
    : engine_(engines::FindEngine(server.engine().id)), settings_{results::FlattenServerInfo(server.info())} {
  if (const LaunchCommand* command = server.launch_command())
    settings_.values.merge(ServerDescriber(*command).settings_.values);
  for (auto& [key, value] : settings_.values) value = server.redactor().WithoutKeys(value);
}

void ServerDescriber::AddLogLine(std::string_view text) {
  static const logs::KeywordSet kOfAnyFact(logs::FactReader::Keywords()),
      kOfNewStart(logs::FactReader::StartKeywords());
  if (!(log_.ready() ? kOfNewStart : kOfAnyFact).Find(text)) return;
  const console::Line line = console::ParseLine(Trim(text));
  const std::string process = line.tag + std::string(line.process);
  if (log_.BeginsNewStart(line.body)) log_ = logs::FactReader();
  if (log_.Add(line.body, process, 0) != logs::FactReader::Event::kNone) ++revision_;
}

deployment::Server ServerDescriber::Describe() const {
  deployment::Server server = log_.server();
  if (engine_ != nullptr) server.engine = engine_;
  server.settings.values.insert(settings_.values.begin(), settings_.values.end());
  if (server.engine == nullptr) return server;
  server.on_cpu |= deployment::RunsOnCpu(*server.engine, server.settings);
  using deployment::Limits;
  const Limits asked = deployment::LimitsFromSettings(*server.engine, server.settings);
  for (const auto limit : {&Limits::max_running, &Limits::kv_tokens, &Limits::prefill_tokens, &Limits::context,
                           &Limits::max_graph_batch}) {
    if (!(server.limits.*limit)) server.limits.*limit = asked.*limit;
  }
  server.limits.schedulers = std::max(server.limits.schedulers, asked.schedulers);
  return server;
}

}  // namespace stepscope::server
