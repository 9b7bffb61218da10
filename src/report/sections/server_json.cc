#include "report/sections/server_json.h"

#include <map>
#include <string>
#include <utility>

#include "diagnosis/deployment/main_settings.h"
#include "report/sections/head.h"
#include "report/sections/requests_report.h"
#include "report/sections/server_tables.h"
#include "report/sections/server_times.h"

namespace stepscope::sections {
namespace {

Json LimitsJson(const deployment::Limits& limits) {
  return {{"max_running", OrNull(limits.max_running)},
          {"kv_tokens", OrNull(limits.kv_tokens)},
          {"prefill_tokens", OrNull(limits.prefill_tokens)},
          {"context", OrNull(limits.context)},
          {"max_graph_batch", OrNull(limits.max_graph_batch)}};
}

Json StartupJson(const deployment::Startup& startup) {
  const auto part_json = [](const auto& part) { return Json{{"part", part.part}, {"ns", part.time}}; };
  return {{"total_ns", OrNull(startup.total)}, {"parts", JsonArray(startup.parts, part_json)}};
}

Json SetupJson(const deployment::Server& server) {
  Json settings = Json::object();
  for (const auto& [key, value] : deployment::MainSettings(server)) settings[key] = value;
  const auto part_json = [](const auto& part) { return Json{{"part", part.part}, {"bytes", part.bytes}}; };
  return {{"version", OrNull(server.version)},      {"device", server.on_cpu ? Json("CPU") : OrNull(server.gpu)},
          {"settings", std::move(settings)},        {"limits", LimitsJson(server.limits)},
          {"startup", StartupJson(server.startup)}, {"memory", JsonArray(server.memory, part_json)}};
}

Json EvidenceJson(const servers::Analysis& analysis, JsonFor reader) {
  const servers::Evidence& evidence = analysis.evidence;
  const ServerClock clock(evidence);
  const StretchFigures total = TotalFigures(analysis);
  const auto source_json = [](const servers::Source& source) {
    return Json{{"kind", EnumName(source.kind)}, {"path", source.path}};
  };
  const auto crash_json = [&](const servers::Crash& crash) {
    return Json{{"time_ns", OrNull(clock.Known(crash.time_ns))},
                {"message", crash.cause.message},
                {"restarted", crash.restarted}};
  };
  return {{"summary", OrNull(analysis.summary)},
          {"sources", JsonArray(evidence.sources, source_json)},
          {"synthetic", evidence.synthetic},
          {"clock", EnumName(evidence.clock)},
          {"start_ns", OrNull(clock.first())},
          {"end_ns", OrNull(clock.last())},
          {"starts", JsonArray(evidence.starts, [&](Nanos time) { return OrNull(clock.Known(time)); })},
          {"crashes", JsonArray(evidence.crashes, crash_json)},
          {"output_tokens", OrNull(total.output_tokens)},
          {"totals", evidence.timeline.empty() ? Json() : FiguresJson(total)},
          {"metrics", evidence.scrapes.empty() ? Json() : FiguresJson(FiguresOf(evidence.scrapes.Total(), false))},
          {"decode", DecodeStepsJson(analysis, reader)},
          {"phases", PhasesJson(analysis, reader)},
          {"requests", ServerRequestsJson(analysis, reader)}};
}

}  // namespace

Json ServersJson(const triage::RunAnalysis& run, const ServerAnalyses& analyses, JsonFor reader) {
  std::map<std::string, Json> by_name;
  const Json no_evidence = EvidenceJson({}, reader);
  for (std::size_t i = 0; i < run.servers.size(); ++i) {
    Json& json = by_name[run.servers[i].name] = ServerJson(run.servers[i], run, &run.by_server[i]);
    json.update(SetupJson(run.servers[i]));
    json.update(no_evidence);
    json["synthetic"] = run.traces[run.by_server[i].shown.front()].first.synthetic;
  }
  for (const servers::Analysis& analysis : analyses) {
    const deployment::Server& server = analysis.evidence.server;
    Json own = ServerJson(server, run, nullptr);
    own.update(SetupJson(server));
    own.update(EvidenceJson(analysis, reader));
    // What the traces' folder says is kept where the other evidence does not know it.
    Json& json = by_name[server.name];
    for (const auto& [key, value] : own.items()) {
      if (!value.empty() || !json.contains(key)) json[key] = value;
    }
  }
  return JsonArray(by_name, [](const auto& entry) { return entry.second; });
}

}  // namespace stepscope::sections
