#include "serving/capture/launch_plan.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/core/error.h"
#include "base/core/text.h"
#include "base/os/clock.h"
#include "serving/capture/profiler_request.h"

namespace stepscope::capture {
namespace {

// A script that we do not recognise may start any engine.
std::string AdminKeyVariable(const engines::Engine& engine) {
  for (const engines::Engine& candidate : engines::AllEngines()) {
    const bool may_be_it = engine.id.empty() || &engine == &candidate;
    if (may_be_it && !candidate.server.profiler.admin_key_variable.empty())
      return candidate.server.profiler.admin_key_variable;
  }
  return {};
}

}  // namespace

std::vector<std::string>::const_iterator FindContainerRun(const std::vector<std::string>& command) {
  const auto runs = [](const std::string& program, const std::string& verb) {
    return (program.ends_with("docker") || program.ends_with("podman")) && verb == "run";
  };
  const auto program = std::adjacent_find(command.begin(), command.end(), runs);
  return program == command.end() ? program : program + 1;
}

std::string ShellLine(const std::vector<std::string>& words) {
  std::vector<std::string> quoted(words.size());
  std::transform(words.begin(), words.end(), quoted.begin(), ShellQuote);
  return Join(quoted, " ");
}

bool NeedsTraceFolder(const server::Server& server, const ProfileOptions& options) {
  const engines::ProfilerControl& control = server.engine().server.profiler;
  if (control.launch_flag.empty() || server.Setting("trace_dir") || !options.server_trace_dir.empty()) return false;
  const server::LaunchLine& line = *server.launch_line();
  if (!line.takes_more_flags() || line.Flag({control.launch_flag, control.launch_flag + ".profiler"})) {
    throw InputError(fmt::format("{} needs a folder for its traces, and we cannot add one to this command. {}",
                                 server.engine().name, control.missing_route_advice));
  }
  return true;
}

void ProvideAdminKey(server::Server& server) {
  const std::string variable = AdminKeyVariable(server.engine());
  if (variable.empty() || !server.admin_key().empty()) return;
  if (const char* ours = std::getenv(variable.c_str()); ours != nullptr && *ours != '\0')
    return server.SetAdminKey(ours);
  std::uint64_t random[2];
  if (getentropy(random, sizeof random) != 0) throw EnvironmentError("cannot make a random key. Pass --admin-api-key.");
  server.SetAdminKey(fmt::format("{:016x}{:016x}", random[0], random[1]));
}

LaunchPlan PlanLaunch(const server::Server& server, const ProfileOptions& options, const ProfilerOptions& profiler,
                      const std::filesystem::path& trace_folder) {
  const engines::Engine& engine = server.engine();
  LaunchPlan plan{{.words = options.command, .grace = os::FromSeconds(options.shutdown_timeout_s)}};
  std::vector<std::string>& words = plan.child.words;
  const auto add = [&](std::vector<std::string>::const_iterator place, const std::vector<std::string>& more) {
    words.insert(place, more.begin(), more.end());
    plan.notes.push_back("added to the command: " + ShellLine(more));
  };

  // Python would hold its output back, and lose it in a crash.
  plan.child.environment["PYTHONUNBUFFERED"] = "1";
  if (!trace_folder.empty()) {
    add(words.end(), {engine.server.profiler.launch_flag, DumpJson(LaunchConfig(engine, profiler, trace_folder), -1)});
  }
  // In the environment, where other users cannot read it as they can a command line.
  const std::string variable = AdminKeyVariable(engine);
  if (!variable.empty() && !server.launch_line()->Flag({"--admin-api-key"})) {
    plan.child.environment[variable] = server.admin_key();
    plan.notes.push_back(fmt::format("set {} in its environment, since the profiler may need an admin key", variable));
    if (const auto run = FindContainerRun(words); run != words.end()) add(run + 1, {"-e", variable});
  }
  for (const std::string& harmful : engine.server.profiler.must_unset) {
    if (std::getenv(harmful.c_str()) == nullptr) continue;
    plan.child.environment[harmful] = std::nullopt;
    plan.notes.push_back(fmt::format("removed {} from its environment, since our capture would crash it", harmful));
  }
  return plan;
}

}  // namespace stepscope::capture
