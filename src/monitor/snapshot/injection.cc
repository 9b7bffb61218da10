#include "monitor/snapshot/injection.h"

#include <dlfcn.h>

#include <algorithm>
#include "base/core/numbers.h"

namespace stepscope::snapshot {
namespace {

constexpr std::string_view kLibraryName = "libstepscope_inject.so";
constexpr const char* kFolderVariable = "STEPSCOPE_SNAPSHOT_DIR";
constexpr const char* kGraphTraceVariable = "STEPSCOPE_CUDA_GRAPH_TRACE";
constexpr const char* kKernelTraceVariable = "STEPSCOPE_ROCM_KERNEL_TRACE";
constexpr const char* kInspectionVariable = "STEPSCOPE_CUDA_GRAPH_INSPECTION";
constexpr const char* kCuptiVariable = "STEPSCOPE_CUPTI_LIBRARY";
constexpr const char* kIntervalVariable = "STEPSCOPE_SNAPSHOT_INTERVAL_MS";
constexpr const char* kCudaVariable = "CUDA_INJECTION64_PATH";
constexpr const char* kRocmVariable = "ROCP_TOOL_LIBRARIES";

std::string ValueOf(const GetVariable& get, const char* name) {
  const char* value = get(name);
  return value != nullptr ? value : "";
}

// Returns an empty string if the library loads.
std::string WhyUnusable(const std::string& library) {
  void* handle = dlopen(library.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) return dlerror();
  const bool ours =
      dlsym(handle, "InitializeInjection") != nullptr && dlsym(handle, "rocprofiler_configure") != nullptr;
  dlclose(handle);
  return ours ? "" : library + " is not Stepscope's injected library";
}

// Our library goes first, since rocprofiler-sdk 0.5 loses a list's last entry. An outer wrapper's copy is left out.
std::string ToolList(const std::string& library, std::string_view inherited) {
  std::string list = library;
  while (!inherited.empty()) {
    const std::string_view entry = inherited.substr(0, inherited.find(':'));
    if (!entry.empty() && !entry.ends_with(kLibraryName)) list.append(":").append(entry);
    inherited.remove_prefix(std::min(entry.size() + 1, inherited.size()));
  }
  return list;
}

}  // namespace

Options ReadOptions(const GetVariable& get) {
  const int milliseconds = LeadingNumber<int>(ValueOf(get, kIntervalVariable)).value_or(1000);
  return {.folder = ValueOf(get, kFolderVariable),
          .graph_trace = ValueOf(get, kGraphTraceVariable) == "node" ? GraphTrace::kNode : GraphTrace::kGraph,
          .rocm_kernel_trace = ValueOf(get, kKernelTraceVariable) == "all",
          .cupti_library = ValueOf(get, kCuptiVariable),
          .interval = std::chrono::milliseconds(std::clamp(milliseconds, 1, 60'000)),
          .inspect_graphs = ValueOf(get, kInspectionVariable) != "off"};
}

std::filesystem::path FindLibrary(const std::filesystem::path& program) {
  if (std::string chosen = ValueOf(std::getenv, "STEPSCOPE_INJECT_LIBRARY"); !chosen.empty()) return chosen;
  std::error_code ignored;
  const std::filesystem::path lib = std::filesystem::canonical(program, ignored).parent_path().parent_path() / "lib";
  const std::filesystem::path installed = lib / "stepscope" / kLibraryName;
  const bool built = !exists(installed, ignored) && exists(lib / kLibraryName, ignored);
  return built ? lib / kLibraryName : installed;
}

Injection PlanInjection(const std::filesystem::path& library, const Options& options, const GetVariable& get) {
  Injection plan;
  std::error_code ignored;
  const std::string path = std::filesystem::absolute(library, ignored);
  if (const std::string why = WhyUnusable(path); !why.empty()) {
    plan.notes.push_back("GPU kernels are not collected: " + why +
                         ". Install Stepscope again, or name the library in STEPSCOPE_INJECT_LIBRARY.");
    return plan;
  }

  const std::string other_tool = ValueOf(get, kCudaVariable);
  plan.cuda = other_tool.empty() || other_tool.ends_with(kLibraryName);
  if (plan.cuda) {
    plan.variables.emplace_back(kCudaVariable, path);
  } else {
    plan.notes.push_back("CUDA kernels are not collected: the driver loads one tool, and CUDA_INJECTION64_PATH names " +
                         other_tool + " already. Unset it to collect them.");
  }

  plan.rocm = path.find(':') == std::string::npos;
  if (plan.rocm) {
    plan.variables.emplace_back(kRocmVariable, ToolList(path, ValueOf(get, kRocmVariable)));
  } else {
    plan.notes.push_back("ROCm kernels are not collected: ROCm cannot load " + path +
                         ". Install Stepscope in a folder with no colon in its name.");
  }

  plan.variables.emplace_back(kFolderVariable, options.folder);
  plan.variables.emplace_back(kGraphTraceVariable, Name(options.graph_trace));
  plan.variables.emplace_back(kKernelTraceVariable, options.rocm_kernel_trace ? "all" : "none");
  if (!options.cupti_library.empty()) plan.variables.emplace_back(kCuptiVariable, options.cupti_library);
  if (options.interval.count() > 0) {
    plan.variables.emplace_back(kIntervalVariable, std::to_string(options.interval.count()));
  }
  return plan;
}

}  // namespace stepscope::snapshot
