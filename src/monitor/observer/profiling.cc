#include "monitor/observer/profiling.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/core/error.h"
#include "base/core/version.h"
#include "base/os/runtime_folder.h"
#include "knowledge/engines/setup_traits.h"
#include "monitor/observer/installed_version.h"
#include "serving/profile/profiler_request.h"

namespace stepscope::observer {
namespace {

// Whether the user can start torch.profiler in this server, with curl or the engine's own client.
bool CanBeProfiled(const std::vector<std::string>& command, const engines::Engine& engine) {
  if (engine.id.empty()) {
    // A script may start any engine, so any engine's flags and variables count.
    return std::ranges::any_of(engines::AllEngines(), [&](const engines::Engine& candidate) {
      return server::LaunchLine(command, &candidate).Setting("profiler_on").has_value();
    });
  }
  const engines::ProfilerControl& control = engine.server.profiler;
  if (!control.exists) return false;
  if (server::LaunchLine(command, &engine).Setting("profiler_on")) return true;
  if (!control.launch_flag.empty()) return false;  // The engine needs that flag, and the line lacks it.
  // The routes are open unless the engine needs an admin key, which its older releases may not.
  const auto key = engine.flags.variables.find(control.admin_key_variable);
  return key == engine.flags.variables.end() || IsOlder(InstalledVersion(command, engine.id), key->second.since);
}

// CUPTI serves one client in a process. Beside the injected library, a capture that is not announced to us has no GPU
// work in graph mode, and can lose its first few hundred kernels in node mode.
Profiling WithoutAllowProfile(const std::vector<std::string>& command, const engines::Engine& engine,
                              const RunOptions& options) {
  if (!CanBeProfiled(command, engine)) {
    if (!engine.server.profiler.exists) return {};
    return {.note = fmt::format("current releases of {} can be profiled only if told so at launch. To allow a later "
                                "`stepscope profile --url`, add --allow-profile.",
                                engine.name)};
  }
  if (options.no_inject || options.cuda_graph_trace || options.rocm_kernel_trace) return {};
  const std::string why =
      "this server can be profiled, and timing its kernels would spoil a trace that you start yourself. To time them "
      "anyway, add --cuda-graph-trace graph, or add --allow-profile and capture with `stepscope profile --url`.";
  return {.note = "GPU kernels are not timed: " + why, .why_not_injected = why};
}

}  // namespace

Profiling PlanProfiling(const std::vector<std::string>& command, const engines::Engine& engine,
                        const RunOptions& options) {
  if (!options.allow_profile) return WithoutAllowProfile(command, engine, options);
  const server::LaunchLine line(command, &engine);
  const engines::ProfilerControl& control = engine.server.profiler;
  const std::optional<std::string> key = line.Setting("admin_key");
  if (!engine.id.empty() && !control.exists) {
    throw InputError(fmt::format("{} has no torch profiler. Leave out --allow-profile.", engine.name));
  }
  Profiling profiling{server::ProfilerNeeds{.admin_key = key ? *key : server::ChooseAdminKey(engine)}};
  profiling.facts.admin_key = profiling.needs->admin_key;
  if (!key && !control.admin_key_variable.empty()) {
    profiling.note = fmt::format(
        "{} gets a random admin key, which also locks its other admin routes, such as {}. If you or a router call "
        "them, set {} to a key of your own.",
        engine.name, engine.server.routes.flush_cache, control.admin_key_variable);
  }
  if (!server::NeedsProfilerFlag(line, engine)) return profiling;
  if (server::FindContainerRun(command) != command.end()) {
    throw InputError(
        fmt::format("{} in a container needs a mounted folder for its traces. Mount one with -v, and name it in {}.",
                    engine.name, control.launch_flag));
  }
  os::MakePrivateFolder(os::RuntimeFolder());
  profiling.facts.trace_folder = os::RuntimeFolder() / fmt::format("traces-{}", getpid());
  os::MakePrivateFolder(profiling.facts.trace_folder);
  // Each capture gives its own number of steps.
  profiling.needs->launch_config =
      DumpJson(profile::LaunchConfig(engine, {.num_steps = 0}, profiling.facts.trace_folder), -1);
  return profiling;
}

}  // namespace stepscope::observer
