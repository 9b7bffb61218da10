#include "monitor/observer/profiling.h"

#include <fmt/core.h>
#include <unistd.h>

#include "base/core/error.h"
#include "base/os/runtime_folder.h"
#include "serving/capture/profiler_request.h"

namespace stepscope::observer {

Profiling PlanProfiling(const std::vector<std::string>& command, const engines::Engine& engine,
                        const RunOptions& options) {
  const server::LaunchLine line(command, &engine);
  const engines::ProfilerControl& control = engine.server.profiler;
  const std::optional<std::string> key = line.Setting("admin_key");
  if (!options.allow_profile) {
    if ((!control.admin_key_variable.empty() && !key) || (!control.launch_flag.empty() && !line.Setting("trace_dir"))) {
      return {.note = fmt::format("current releases of {} can be profiled only if told so at launch. To allow a later "
                                  "`stepscope profile --url`, add --allow-profile.",
                                  engine.name)};
    }
    return {};
  }
  if (!engine.id.empty() && !control.exists) {
    throw InputError(fmt::format("{} has no torch profiler. Leave out --allow-profile.", engine.name));
  }
  Profiling profiling{server::ProfilerNeeds{.admin_key = key ? *key : server::ChooseAdminKey(engine)}};
  profiling.facts.admin_key = profiling.needs->admin_key;
  if (!server::NeedsProfilerFlag(line, engine)) return profiling;
  if (server::FindContainerRun(command) != command.end()) {
    throw InputError(fmt::format("{} in a container needs a mounted folder for its traces. {}", engine.name,
                                 control.missing_route_advice));
  }
  os::MakePrivateFolder(os::RuntimeFolder());
  profiling.facts.trace_folder = os::RuntimeFolder() / fmt::format("traces-{}", getpid());
  os::MakePrivateFolder(profiling.facts.trace_folder);
  // Each capture gives its own number of steps.
  profiling.needs->launch_config =
      DumpJson(capture::LaunchConfig(engine, {.num_steps = 0}, profiling.facts.trace_folder), -1);
  return profiling;
}

}  // namespace stepscope::observer
