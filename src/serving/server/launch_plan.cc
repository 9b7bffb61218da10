#include "serving/server/launch_plan.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <cstdlib>

#include "base/core/error.h"
#include "base/core/text.h"

namespace stepscope::server {
namespace {

// A script that we do not recognise may start any engine.
std::string AdminKeyVariable(const engines::Engine& engine) {
  for (const engines::Engine& candidate : engines::AllEngines()) {
    const std::string& variable = candidate.server.profiler.admin_key_variable;
    if (!variable.empty() && (engine.id.empty() || &engine == &candidate)) return variable;
  }
  return {};
}

void AddWords(std::vector<std::string>::const_iterator place, const std::vector<std::string>& more, LaunchPlan& plan) {
  plan.command.words.insert(place, more.begin(), more.end());
  plan.notes.push_back("added to the command: " + ShellLine(more));
}

void EnableProfiler(const LaunchLine& line, const engines::Engine& engine, const ProfilerNeeds& needs,
                    LaunchPlan& plan) {
  const engines::ProfilerControl& control = engine.server.profiler;
  const std::vector<std::string>& words = plan.command.words;
  if (!needs.launch_config.empty()) AddWords(words.end(), {control.launch_flag, needs.launch_config}, plan);
  // In the environment, where other users cannot read it as they can a command line.
  const std::string variable = AdminKeyVariable(engine);
  if (!variable.empty() && !line.Flag({"--admin-api-key"})) {
    plan.command.environment[variable] = needs.admin_key;
    plan.notes.push_back(fmt::format("set {} in its environment, since the profiler may need an admin key", variable));
    if (const auto run = FindContainerRun(words); run != words.end()) AddWords(run + 1, {"-e", variable}, plan);
  }
  for (const std::string& harmful : control.must_unset) {
    if (std::getenv(harmful.c_str()) == nullptr) continue;
    plan.command.environment[harmful] = std::nullopt;
    plan.notes.push_back(fmt::format("removed {} from its environment, since our capture would crash it", harmful));
  }
}

using Words = std::vector<std::string>;

// The last of the engine's own words that is this flag, under any of its names.
Words::iterator FindFlag(Words& words, const engines::Engine& engine, const std::string& flag) {
  const Words names = NamesOfFlag(flag, engine);
  for (std::size_t i = words.size(), first = LaunchLine(words, &engine).first(); i-- > first;) {
    if (std::ranges::count(names, FlagName(words[i]), FlagName) > 0)
      return words.begin() + static_cast<std::ptrdiff_t>(i);
  }
  return words.end();
}

// What follows a switch may be the model.
Words::iterator EraseFlag(Words& words, Words::iterator flag, bool takes_value) {
  const bool with_next = takes_value && !Contains(*flag, "=") && flag + 1 != words.end() && !LooksLikeFlag(flag[1]);
  return words.erase(flag, flag + (with_next ? 2 : 1));
}

void SetVariable(Words& words, const std::string& name, const std::string& value) {
  const std::string word = name + '=' + value;
  const auto known =
      std::ranges::find_if(words, [&](const std::string& other) { return other.starts_with(name + '='); });
  if (known != words.end()) {
    *known = word;
  } else if (const auto run = FindContainerRun(words); run != words.end()) {
    words.insert(run + 1, {"-e", word});
  } else if (words.size() > 1 && words[0] == "env" && !LooksLikeFlag(words[1])) {
    words.insert(words.begin() + 1, word);
  } else {
    words.insert(words.begin(), {"env", word});
  }
}

}  // namespace

std::vector<std::string> NamesOfFlag(const std::string& flag, const engines::Engine& engine) {
  for (const auto& [name, knob] : engine.tuning.knobs) {
    Words names = knob.aliases;
    names.insert(names.begin(), name);
    if (std::ranges::count(names, FlagName(flag), FlagName) > 0) return names;
  }
  return {flag.substr(0, flag.find('='))};
}

std::vector<std::string> Changed(std::vector<std::string> words, const engines::Engine& engine,
                                 const engines::Change& change) {
  for (const std::string& flag : change.remove) {
    const auto listed = engine.flags.flags.find(flag);
    const bool takes_value =
        engine.tuning.knobs.contains(flag) || (listed != engine.flags.flags.end() && !listed->second.value.empty());
    for (auto old = FindFlag(words, engine, flag); old != words.end(); old = FindFlag(words, engine, flag))
      EraseFlag(words, old, takes_value);
  }
  for (auto flag = change.flags.begin(); flag != change.flags.end();) {
    const auto end = std::find_if(flag + 1, change.flags.end(), LooksLikeFlag);
    auto place = LooksLikeFlag(*flag) ? FindFlag(words, engine, *flag) : words.end();
    if (place != words.end()) place = EraseFlag(words, place, end != flag + 1 || Contains(*flag, "="));
    // The rest of a list.
    while (end > flag + 2 && place != words.end() && !LooksLikeFlag(*place)) place = words.erase(place);
    words.insert(place, flag, end);
    flag = end;
  }
  for (const auto& [name, value] : change.env) SetVariable(words, name, value);
  return words;
}

LaunchPlan PlanLaunch(const std::vector<std::string>& words, const engines::Engine& engine, const LaunchNeeds& needs) {
  const LaunchLine line(words, &engine);
  LaunchPlan plan{.command = {words, {needs.variables.begin(), needs.variables.end()}}};
  const std::string& metrics_flag = engine.metrics.add_flag;
  if (needs.metrics && !metrics_flag.empty() && line.takes_more_flags() && !line.Flag({metrics_flag})) {
    AddWords(plan.command.words.end(), {metrics_flag}, plan);
  }
  if (needs.unbuffered_output) plan.command.environment["PYTHONUNBUFFERED"] = "1";
  if (needs.profiler) EnableProfiler(line, engine, *needs.profiler, plan);
  return plan;
}

bool NeedsProfilerFlag(const LaunchLine& line, const engines::Engine& engine) {
  const engines::ProfilerControl& control = engine.server.profiler;
  if (control.launch_flag.empty() || line.Setting("trace_dir")) return false;
  if (!line.takes_more_flags() || line.Flag({control.launch_flag, control.launch_flag + ".profiler"})) {
    throw InputError(fmt::format("{} needs a folder for its traces, and we cannot add one to this command. {}",
                                 engine.name, control.missing_route_advice));
  }
  return true;
}

std::string ChooseAdminKey(const engines::Engine& engine) {
  const std::string variable = AdminKeyVariable(engine);
  if (variable.empty()) return {};
  if (const char* ours = std::getenv(variable.c_str()); ours != nullptr && *ours != '\0') return ours;
  std::uint64_t random[2];
  if (getentropy(random, sizeof random) != 0) throw EnvironmentError("cannot make a random key. Pass --admin-api-key.");
  return fmt::format("{:016x}{:016x}", random[0], random[1]);
}

}  // namespace stepscope::server
