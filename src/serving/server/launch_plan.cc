#include "serving/server/launch_plan.h"

#include <fmt/core.h>
#include <unistd.h>

#include <cstddef>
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
    if (!line.Variable(harmful)) continue;
    plan.command.environment[harmful] = std::nullopt;
    // Where the words set it, as after `env` or `-e`, they now turn it off.
    if (Contains(Join(words, " "), harmful + '='))
      plan.command.words = Changed(words, engine, {.env = {{harmful, "0"}}});
    plan.notes.push_back(fmt::format("removed {} from its environment, since our capture would crash it", harmful));
  }
}

// A shell would take these words for variables. They win over ours, as they would after `env`.
void MoveAssignments(os::Command& command) {
  const auto program = command.words.begin() + static_cast<std::ptrdiff_t>(CountAssignments(command.words));
  if (program == command.words.begin()) return;
  if (program == command.words.end())
    throw InputError("the command only sets variables. Give the server's program after them, as a word of its own.");
  for (auto word = command.words.begin(); word != program; ++word)
    command.environment[word->substr(0, word->find('='))] = word->substr(word->find('=') + 1);
  command.words.erase(command.words.begin(), program);
}

}  // namespace

LaunchPlan PlanLaunch(const std::vector<std::string>& words, const engines::Engine& engine, const LaunchNeeds& needs) {
  const LaunchLine line(words, &engine);
  LaunchPlan plan{.command = {words, {needs.variables.begin(), needs.variables.end()}}};
  const std::string& metrics_flag = engine.metrics.add_flag;
  if (needs.metrics && !metrics_flag.empty() && line.takes_more_flags() && !line.Flag({metrics_flag})) {
    AddWords(plan.command.words.end(), {metrics_flag}, plan);
  }
  if (!line.config_problem().empty()) plan.notes.push_back(line.config_problem());
  if (needs.unbuffered_output) plan.command.environment["PYTHONUNBUFFERED"] = "1";
  MoveAssignments(plan.command);
  if (needs.profiler) EnableProfiler(line, engine, *needs.profiler, plan);
  return plan;
}

bool NeedsProfilerFlag(const LaunchLine& line, const engines::Engine& engine) {
  const engines::ProfilerControl& control = engine.server.profiler;
  if (control.launch_flag.empty() || line.Setting("trace_dir")) return false;
  if (!line.takes_more_flags() || line.Flag({control.launch_flag})) {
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
