// How a child comes to load the injected library, and how the library learns its options.
//
//   snapshot::Folder folder;
//   const Injection injection = PlanInjection(FindLibrary(), {.folder = folder.path()});
//   // Set injection.variables in the child's environment, and show injection.notes.
#pragma once

#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "monitor/snapshot/snapshot.h"

namespace stepscope::snapshot {

struct Options {
  // STEPSCOPE_SNAPSHOT_DIR. Without it the library does nothing.
  std::string folder;
  // STEPSCOPE_CUDA_GRAPH_TRACE=graph|node
  GraphTrace graph_trace = GraphTrace::kGraph;
  // STEPSCOPE_ROCM_KERNEL_TRACE=none|all
  bool rocm_kernel_trace = false;
  // STEPSCOPE_CUPTI_LIBRARY: the CUPTI to load if the process has none yet. If empty, the user's own value holds.
  std::string cupti_library;
  // STEPSCOPE_SNAPSHOT_INTERVAL_MS: how often to flush and publish. If 0, the user's own value holds, else a second.
  std::chrono::milliseconds interval{0};
  // STEPSCOPE_CUDA_GRAPH_INSPECTION=off stops graph mode from reading what graphs contain. Only the user sets it.
  bool inspect_graphs = true;
};

using GetVariable = std::function<const char*(const char*)>;

// The library's side. The interval is never 0.
Options ReadOptions(const GetVariable& get = std::getenv);

// libstepscope_inject.so, which serves CUDA and ROCm alike: $STEPSCOPE_INJECT_LIBRARY, else relative to the real place
// of `program`, in ../lib/stepscope (installed) or ../lib (a build tree). If it is in neither, the installed path.
std::filesystem::path FindLibrary(const std::filesystem::path& program = "/proc/self/exe");

struct Injection {
  std::vector<std::pair<std::string, std::string>> variables;  // To set in the child, replacing inherited values.
  std::vector<std::string> notes;                              // Why a vendor will not be collected, with the remedy.
  bool cuda = false;
  bool rocm = false;
};

// Never fails: what cannot be injected becomes a note. Sets CUDA_INJECTION64_PATH unless another tool has, and goes
// first in ROCP_TOOL_LIBRARIES. Loads the library once as a trial, because ROCm aborts the engine over one that does
// not load. `get` reads the environment that the child would inherit.
Injection PlanInjection(const std::filesystem::path& library, const Options& options,
                        const GetVariable& get = std::getenv);

}  // namespace stepscope::snapshot
