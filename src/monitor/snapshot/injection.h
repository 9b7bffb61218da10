// The environment variables that make a child process load the injected library, and that carry its options.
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
  // STEPSCOPE_CUPTI_LIBRARY names the CUPTI to load if the process has none. If empty, the user's value is kept.
  std::string cupti_library;
  // STEPSCOPE_SNAPSHOT_INTERVAL_MS sets how often to publish. If 0, the user's value is kept, or else it is a second.
  std::chrono::milliseconds interval{0};
  // STEPSCOPE_CUDA_GRAPH_INSPECTION=off stops graph mode from reading what graphs contain. Only the user sets it.
  bool inspect_graphs = true;
};

using GetVariable = std::function<const char*(const char*)>;

// The injected library calls this to read its options. The interval is never 0.
Options ReadOptions(const GetVariable& get = std::getenv);

// Returns the path of libstepscope_inject.so, which serves both CUDA and ROCm. It is $STEPSCOPE_INJECT_LIBRARY if set.
// Otherwise it is in ../lib/stepscope from the program when installed, or in ../lib in a build tree.
std::filesystem::path FindLibrary(const std::filesystem::path& program = "/proc/self/exe");

struct Injection {
  std::vector<std::pair<std::string, std::string>> variables;  // These replace the child's inherited values.
  std::vector<std::string> notes;                              // Each says why a vendor is not collected.
  bool cuda = false;
  bool rocm = false;
};

// Plans the child's environment. It never fails, since whatever cannot be injected becomes a note. It sets
// CUDA_INJECTION64_PATH unless another tool has, and puts the library first in ROCP_TOOL_LIBRARIES. It also loads the
// library once, because ROCm aborts the engine if a tool does not load. `get` reads the inherited environment.
Injection PlanInjection(const std::filesystem::path& library, const Options& options,
                        const GetVariable& get = std::getenv);

}  // namespace stepscope::snapshot
