#include "monitor/observer/profiling.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include "base/core/error.h"
#include "base/core/text.h"
#include "base/core/version.h"
#include "base/os/kernel_files.h"
#include "base/os/runtime_folder.h"
#include "base/os/tool.h"
#include "knowledge/engines/setup_traits.h"
#include "serving/profile/profiler_request.h"

namespace stepscope::observer {
namespace {

// Returns the version of a Python package in the environment of the program that the command runs, or "" if it is not
// known. It reads the name of the package's metadata folder, and runs nothing.
std::string InstalledVersion(const std::vector<std::string>& command, const std::string& package) {
  const auto word = std::ranges::find_if(command, [&](const std::filesystem::path& candidate) {
    return candidate.filename() == package || candidate.filename().string().starts_with("python");
  });
  if (word == command.end()) return "";
  const std::optional<std::filesystem::path> program = Contains(*word, "/") ? *word : os::FindTool(*word);
  if (!program) return "";
  // Links are not followed, since a virtual environment's interpreter is a link out of it. Debian's /usr/bin/python3
  // keeps what pip installs under /usr/local.
  for (const char* folder : {"lib", "local/lib"}) {
    const std::filesystem::path lib = program->parent_path().parent_path() / folder;
    for (const std::string& python : os::ListFolder(lib)) {
      if (!python.starts_with("python3")) continue;
      for (const char* packages : {"site-packages", "dist-packages"}) {
        for (const std::string& name : os::ListFolder(lib / python / packages)) {
          if (name.starts_with(package + "-") && name.ends_with(".dist-info"))
            return name.substr(0, name.rfind('.')).substr(package.size() + 1);
        }
      }
    }
  }
  return "";
}

// Returns whether the user can start torch.profiler in this server, with curl or the engine's own client.
bool CanBeProfiled(const std::vector<std::string>& command, const server::LaunchCommand& line) {
  if (line.engine() == nullptr) {
    // A script may start any engine, so any engine's flags and variables count.
    return std::ranges::any_of(engines::AllEngines(), [&](const engines::Engine& candidate) {
      return server::LaunchCommand(command, &candidate).Setting("profiler_on").has_value();
    });
  }
  const engines::Engine& engine = *line.engine();
  const engines::ProfilerControl& control = engine.server.profiler;
  if (!control.exists) return false;
  if (line.Setting("profiler_on")) return true;
  if (!control.launch_flag.empty()) return false;  // The engine needs that flag, and the command lacks it.
  // The routes are open unless the engine needs an admin key, which its older releases may not.
  const auto key = engine.flags.variables.find(control.admin_key_variable);
  return key == engine.flags.variables.end() || IsOlder(InstalledVersion(command, engine.id), key->second.since);
}

// CUPTI serves only one client in a process. While the injected library holds it, an unannounced capture has no GPU
// work in graph mode, and can lose its first few hundred kernels in node mode.
Profiling WithoutAllowProfile(bool can_be_profiled, const engines::Engine& engine, const RunOptions& options) {
  if (!can_be_profiled) {
    if (!engine.server.profiler.exists) return {};
    return {.note = fmt::format(
                "current releases of {} can be profiled only if that is enabled at launch. To allow a later "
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

Profiling PlanProfiling(const std::vector<std::string>& command, const server::LaunchCommand& line,
                        const RunOptions& options) {
  const engines::Engine& engine = line.engine() != nullptr ? *line.engine() : engines::UnknownEngine();
  if (!options.allow_profile) return WithoutAllowProfile(CanBeProfiled(command, line), engine, options);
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

handover::WrapperFacts CurrentFacts(Setup& setup) {
  handover::WrapperFacts facts = setup.facts;
  const std::lock_guard lock(setup.state.mutex);
  facts.hides_graph_kernels =
      setup.options.graph_trace() == snapshot::GraphTrace::kGraph &&
      std::ranges::any_of(setup.state.gpu_processes, [](const GpuProcess& process) {
        return process.vendor == snapshot::Vendor::kCuda && process.state != snapshot::State::kUnavailable;
      });
  return facts;
}

std::string LendCupti(Setup& setup, bool yield) {
  {
    const std::lock_guard lock(setup.state.mutex);
    setup.state.captured_until_ns = yield ? INT64_MAX : metrics::Now();
    setup.state.stalls.ResetWait(metrics::Now());
  }
  if (!setup.folder) return "";
  try {
    snapshot::Folder& folder = *setup.folder;
    const std::uint64_t request = yield ? folder.RequestYield() : folder.RequestResume();
    const auto late = folder.AwaitAcknowledgement(request, std::chrono::seconds(yield ? 10 : 3));
    return late.empty() ? "" : fmt::format("process {} did not answer", late.front().pid);
  } catch (const std::exception& error) {
    return Printable(error.what());
  }
}

}  // namespace stepscope::observer
