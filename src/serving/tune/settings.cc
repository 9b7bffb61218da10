#include "serving/tune/settings.h"

#include <algorithm>
#include <utility>

#include "base/core/text.h"
#include "knowledge/engines/server_traits.h"
#include "serving/server/server.h"

namespace stepscope::tune {
namespace {

std::optional<double> PositiveNumber(const std::optional<std::string>& text) {
  const std::optional<double> number = server::FlagNumber(text.value_or(""));
  return number > 0 ? number : std::nullopt;
}

}  // namespace

const engines::TunableFlag& FindTunableFlag(const std::string& flag, const engines::Engine& engine) {
  static const engines::TunableFlag kUnlisted;
  const auto tunable = engine.tuning.flags.find(server::NamesOfFlag(flag, engine).front());
  return tunable == engine.tuning.flags.end() ? kUnlisted : tunable->second;
}

LoggedValues ValuesInLog(std::string_view log, const engines::Engine& engine) {
  LoggedValues values;
  for (const auto& [flag, tunable] : engine.tuning.flags) {
    if (std::optional<Pattern::Groups> groups = tunable.log_pattern.Match(log)) values[flag] = (*groups)["value"];
  }
  return values;
}

ServerSettings::ServerSettings(const engines::Engine& engine, const server::Words& command, Json info,
                               LoggedValues logged, int context)
    : engine_(engine),
      command_(command),
      parsed_(command, &engine),
      info_(std::move(info)),
      logged_(std::move(logged)),
      context_(context) {}

std::optional<std::string> ServerSettings::GivenValue(const std::string& flag) const {
  if (auto value = parsed_.Flag(server::NamesOfFlag(flag, engine_))) return value;
  for (const std::string& variable : FindTunableFlag(flag, engine_).variables) {
    if (auto value = parsed_.Variable(variable)) return value;
  }
  return std::nullopt;
}

std::optional<std::string> ServerSettings::ReportedValue(const std::string& flag) const {
  std::vector<std::string> keys = FindTunableFlag(flag, engine_).info_keys;
  const std::string name = server::NamesOfFlag(flag, engine_).front();
  if (keys.empty()) keys = {Replaced(name.substr(std::min(name.size(), name.find_first_not_of('-'))), "-", "_")};
  for (const std::string& key : keys) {
    if (std::optional<std::string> value = server::FindInfoField(info_, key)) return value;
    if (info_.contains(key)) return DumpJson(info_[key], -1);
  }
  const auto logged = logged_.find(name);
  return logged == logged_.end() ? std::nullopt : std::optional(logged->second);
}

std::optional<double> ServerSettings::CurrentValue(const std::string& flag) const {
  const engines::TunableFlag& tunable = FindTunableFlag(flag, engine_);
  if (const auto given = PositiveNumber(GivenValue(flag))) return given;
  if (const auto reported = PositiveNumber(ReportedValue(flag))) return *reported / ReductionFactor(tunable);
  if (const auto other = tunable.default_from.empty() ? std::nullopt : CurrentValue(tunable.default_from)) return other;
  return tunable.default_value > 0 && tunable.max_default == 0 ? std::optional(tunable.default_value) : std::nullopt;
}

double ServerSettings::ReductionFactor(const engines::TunableFlag& tunable) const {
  if (!tunable.reduction) return 1;
  const engines::Reduction& reduction = *tunable.reduction;
  const auto holds = [&](const auto& setting) { return server::FindInfoField(info_, setting.first) == setting.second; };
  if ((reduction.with_attention_dp && AttentionGroups() == 1) || !std::ranges::all_of(reduction.with_settings, holds) ||
      (context_ > 0 && context_ <= reduction.above_context))
    return 1;
  return reduction.factor > 0 ? reduction.factor : 1 / AttentionGroups();
}

std::optional<std::string> ServerSettings::Setting(std::string_view name) const {
  if (const auto source = engine_.server.settings.find(name); source != engine_.server.settings.end()) {
    for (const std::string& key : source->second.keys) {
      if (auto field = server::FindInfoField(info_, key)) return field;
    }
  }
  return parsed_.Setting(name);
}

double ServerSettings::Count(std::string_view setting) const {
  return std::max(1.0, PositiveNumber(Setting(setting)).value_or(1));
}

bool ServerSettings::HasReplicasInsideTensorGroup() const {
  return Count("attention_dp") == 1 && Lower(Setting("dp_inside_tp").value_or("false")) != "false";
}

double ServerSettings::AttentionGroups() const { return Count(HasReplicasInsideTensorGroup() ? "dp" : "attention_dp"); }

double ServerSettings::Replicas() const { return HasReplicasInsideTensorGroup() ? 1 : Count("dp"); }

}  // namespace stepscope::tune
