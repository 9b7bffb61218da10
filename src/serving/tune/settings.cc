#include "serving/tune/settings.h"

#include <algorithm>
#include <utility>

#include "base/core/text.h"
#include "knowledge/engines/server_traits.h"
#include "serving/server/server.h"

namespace stepscope::tune {
namespace {

std::optional<double> PositiveValue(const std::optional<std::string>& text) {
  const std::optional<double> number = server::FlagNumber(text.value_or(""));
  return number > 0 ? number : std::nullopt;
}

}  // namespace

const engines::Knob& KnobNamed(const std::string& flag, const engines::Engine& engine) {
  static const engines::Knob kUnlisted;
  const auto knob = engine.tuning.knobs.find(server::NamesOfFlag(flag, engine).front());
  return knob == engine.tuning.knobs.end() ? kUnlisted : knob->second;
}

LoggedValues ValuesInLog(std::string_view log, const engines::Engine& engine) {
  LoggedValues values;
  for (const auto& [flag, knob] : engine.tuning.knobs) {
    if (std::optional<Pattern::Groups> groups = knob.logged.Match(log)) values[flag] = (*groups)["value"];
  }
  return values;
}

Settings::Settings(const engines::Engine& engine, const server::Words& command, Json info, LoggedValues logged,
                   int context)
    : engine_(engine),
      command_(command),
      line_(command, &engine),
      info_(std::move(info)),
      logged_(std::move(logged)),
      context_(context) {}

std::optional<std::string> Settings::Given(const std::string& flag) const {
  if (auto value = line_.Flag(server::NamesOfFlag(flag, engine_))) return value;
  for (const std::string& variable : KnobNamed(flag, engine_).variables) {
    if (auto value = line_.Variable(variable)) return value;
  }
  return std::nullopt;
}

std::optional<std::string> Settings::Reported(const std::string& flag) const {
  std::vector<std::string> keys = KnobNamed(flag, engine_).keys;
  const std::string name = server::NamesOfFlag(flag, engine_).front();
  if (keys.empty()) keys = {Replaced(name.substr(std::min(name.size(), name.find_first_not_of('-'))), "-", "_")};
  for (const std::string& key : keys) {
    if (std::optional<std::string> value = server::FieldOfInfo(info_, key)) return value;
    if (info_.contains(key)) return DumpJson(info_[key], -1);
  }
  const auto logged = logged_.find(name);
  return logged == logged_.end() ? std::nullopt : std::optional(logged->second);
}

std::optional<double> Settings::Number(const std::string& flag) const {
  const engines::Knob& knob = KnobNamed(flag, engine_);
  if (const auto given = PositiveValue(Given(flag))) return given;
  if (const auto reported = PositiveValue(Reported(flag))) return *reported / KeptShare(knob);
  if (const auto other = knob.usual_from.empty() ? std::nullopt : Number(knob.usual_from)) return other;
  return knob.usual > 0 && knob.highest_usual == 0 ? std::optional(knob.usual) : std::nullopt;
}

double Settings::KeptShare(const engines::Knob& knob) const {
  if (!knob.reduction) return 1;
  const engines::Reduction& reduction = *knob.reduction;
  const auto holds = [&](const auto& setting) { return server::FieldOfInfo(info_, setting.first) == setting.second; };
  if ((reduction.with_attention_dp && AttentionGroups() == 1) || !std::ranges::all_of(reduction.with_settings, holds) ||
      (context_ > 0 && context_ <= reduction.above_context))
    return 1;
  return reduction.times > 0 ? reduction.times : 1 / AttentionGroups();
}

std::optional<std::string> Settings::Setting(std::string_view name) const {
  if (const auto source = engine_.server.settings.find(name); source != engine_.server.settings.end()) {
    for (const std::string& key : source->second.keys) {
      if (auto field = server::FieldOfInfo(info_, key)) return field;
    }
  }
  return line_.Setting(name);
}

double Settings::Count(std::string_view setting) const {
  return std::max(1.0, PositiveValue(Setting(setting)).value_or(1));
}

bool Settings::HasReplicasInsideTensorGroup() const {
  return Count("attention_dp") == 1 && Lower(Setting("dp_inside_tp").value_or("false")) != "false";
}

double Settings::AttentionGroups() const { return Count(HasReplicasInsideTensorGroup() ? "dp" : "attention_dp"); }

double Settings::Replicas() const { return HasReplicasInsideTensorGroup() ? 1 : Count("dp"); }

}  // namespace stepscope::tune
