#include "serving/server/launch_plan.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>

#include "base/core/error.h"
#include "base/core/pattern.h"
#include "base/core/text.h"
#include "knowledge/engines/metrics_traits.h"
#include "knowledge/engines/server_traits.h"
#include "knowledge/engines/setup_traits.h"
#include "serving/server/launch_edit.h"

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

// A script may refuse flags, and a container that keeps its name cannot be launched again without them.
void EnableTiming(const LaunchCommand& parsed, const engines::RequestTiming& timing, LaunchPlan& plan) {
  if (!parsed.names_engine() || !parsed.takes_more_flags() || MakeRelaunchable(parsed.typed()) != parsed.typed())
    return;
  const Words& words = plan.command.words;
  for (const std::string& flag : timing.flags) {
    const bool is_chosen = parsed.Flag({flag, "--no-" + flag.substr(2)}) || std::ranges::count(words, flag) > 0;
    const auto conflict = timing.conflicts.find(flag);
    if (!is_chosen && (conflict == timing.conflicts.end() || !parsed.Flag({conflict->second})))
      plan.optional_flags.push_back(flag);
  }
  if (!plan.optional_flags.empty()) AddWords(words.end(), plan.optional_flags, plan);
}

void EnableProfiler(const LaunchCommand& parsed, const engines::Engine& engine, const ProfilerNeeds& needs,
                    LaunchPlan& plan) {
  const engines::ProfilerControl& control = engine.server.profiler;
  const std::vector<std::string>& words = plan.command.words;
  if (!needs.launch_config.empty()) AddWords(words.end(), {control.launch_flag, needs.launch_config}, plan);
  // The key goes in the environment, because other users can read a command line.
  const std::string variable = AdminKeyVariable(engine);
  if (!variable.empty() && !parsed.Flag({"--admin-api-key"})) {
    plan.command.environment[variable] = needs.admin_key;
    plan.notes.push_back(fmt::format("set {} in its environment, since the profiler may need an admin key", variable));
    if (const auto run = FindContainerRun(words); run != words.end()) AddWords(run + 1, {"-e", variable}, plan);
  }
  for (const std::string& harmful : control.must_unset) {
    if (!parsed.Variable(harmful)) continue;
    plan.command.environment[harmful] = std::nullopt;
    // If the command itself sets the variable, as after `env` or `-e`, its value is changed to 0.
    if (Contains(Join(words, " "), harmful + '='))
      plan.command.words = ApplyChange(words, engine, {.env = {{harmful, "0"}}});
    plan.notes.push_back(fmt::format("removed {} from its environment, since our capture would crash it", harmful));
  }
}

// Returns whether this word, between "run" and the image, is an option and not the previous option's value.
bool IsContainerOption(const Words& words, std::size_t index) {
  Words before(words.begin(), words.begin() + static_cast<std::ptrdiff_t>(index));
  before.emplace_back("image");
  const std::optional<ContainerRun> container = ContainerRun::Parse(before);
  return container && container->image() == index;
}

// A container that is detached or has a terminal gets none of our signals, and one with --restart comes back. With
// --interactive, its client would stop on reading our terminal from the background.
void AttachContainer(const ContainerRun& container, LaunchPlan& plan) {
  static const Pattern kWhole("^(-[dit]+|--detach|--interactive|--tty|--restart)(=|$)");
  Words& words = plan.command.words;
  Words left_out;
  for (std::size_t i = container.image(); i-- > container.run() + 1;) {
    if (!IsContainerOption(words, i)) continue;
    const auto word = words.begin() + static_cast<std::ptrdiff_t>(i);
    if (kWhole.FoundIn(*word)) {
      const auto end = word + (*word == "--restart" && word + 1 != words.end() ? 2 : 1);
      left_out.insert(left_out.begin(), word, end);
      words.erase(word, end);
    } else if (const std::size_t rest = word->find_first_not_of("dit", 1); rest > 1 && rest != std::string::npos) {
      // The last letter takes a value, as in "-itp80:80".
      left_out.insert(left_out.begin(), word->substr(0, rest));
      word->erase(1, rest - 1);
    }
  }
  if (!left_out.empty())
    plan.notes.push_back(fmt::format("left out {}, so that the container can be stopped", ShellLine(left_out)));
}

void PrepareContainer(const LaunchNeeds& needs, LaunchPlan& plan) {
  const std::optional<ContainerRun> container = ContainerRun::Parse(plan.command.words);
  if (!container) return;
  if (needs.stopped_by_signal) AttachContainer(*container, plan);
  const std::string& folder = needs.shared_folder;
  // -v has no way to quote a colon.
  if (!folder.empty() && !Contains(folder, ":") && container->HostPath(folder) != folder)
    AddWords(FindContainerRun(plan.command.words) + 1, {"-v", folder + ':' + folder}, plan);
}

// Moves leading NAME=value words to the environment, as a shell would. They override the variables that we set.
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

LaunchPlan PlanLaunch(const LaunchCommand& parsed, const engines::Engine& engine, const LaunchNeeds& needs) {
  LaunchPlan plan{.command = {parsed.typed(), {needs.variables.begin(), needs.variables.end()}}};
  const std::string& metrics_flag = engine.metrics.add_flag;
  if (needs.metrics && !metrics_flag.empty() && parsed.takes_more_flags() && !parsed.Flag({metrics_flag})) {
    AddWords(plan.command.words.end(), {metrics_flag}, plan);
  }
  if (needs.request_timing) EnableTiming(parsed, engine.server.timing, plan);
  if (!parsed.config_problem().empty()) plan.notes.push_back(parsed.config_problem());
  if (needs.unbuffered_output) plan.command.environment["PYTHONUNBUFFERED"] = "1";
  MoveAssignments(plan.command);
  PrepareContainer(needs, plan);
  if (needs.profiler) EnableProfiler(parsed, engine, *needs.profiler, plan);
  return plan;
}

Words MakeRelaunchable(Words words) {
  const std::optional<ContainerRun> container = ContainerRun::Parse(words);
  if (container && !container->Options({"--name"}).empty() && container->Options({"--rm"}).empty())
    words.insert(FindContainerRun(words) + 1, "--rm");
  return words;
}

bool NeedsProfilerFlag(const LaunchCommand& parsed, const engines::Engine& engine) {
  const engines::ProfilerControl& control = engine.server.profiler;
  if (control.launch_flag.empty() || parsed.Setting("trace_dir")) return false;
  if (!parsed.takes_more_flags() || parsed.Flag({control.launch_flag})) {
    const auto listed = engine.flags.flags.find(control.launch_flag);
    throw InputError(fmt::format(
        "{} needs a folder for its traces, and one cannot be added to this command. Name it in the server's own flags, "
        "as in {}.",
        engine.name,
        ShellLine({control.launch_flag, listed == engine.flags.flags.end() ? "JSON" : listed->second.value})));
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
