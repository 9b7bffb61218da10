#include "monitor/inject/cupti_library.h"

#include <array>
#include <climits>
#include <cstdlib>
#include <vector>

#include "base/core/numbers.h"
#include "monitor/collect/host_process.h"
#include "monitor/inject/symbols.h"

namespace stepscope::inject {
namespace {

// Returns the number after ".so." in a file's name, or 0 if there is none.
int LibraryMajor(std::string_view path) {
  const std::size_t suffix = path.find(".so.", path.rfind('/') + 1);
  return suffix == path.npos ? 0 : LeadingNumber<int>(path.substr(suffix + 4)).value_or(0);
}

// The driver's file name, such as libcuda.so.535.104.05, gives the answer, because no CUDA call may be made here. We
// cannot leave the check to CUPTI: 13.2 overflows the stack on its first call if the driver lacks a function it wants.
bool DriverPredatesCuda13() {
  std::array<char, PATH_MAX> path{};
  if (realpath(collect::FindLoadedLibrary("libcuda.so").c_str(), path.data()) == nullptr) return false;
  const int release = LibraryMajor(path.data());
  return release > 1 && release < 580;
}

std::vector<std::string> CuptiCandidates() {
  std::vector<std::string> majors = {"13", "12"};
  if (DriverPredatesCuda13()) majors = {"12"};
  std::vector<std::string> folders;
  if (const std::string runtime = collect::FindLoadedLibrary("libcudart"); !runtime.empty()) {
    const std::size_t name = runtime.rfind('/') + 1;
    if (const int major = LibraryMajor(runtime)) majors = {std::to_string(major)};
    // These are the layouts of NVIDIA's wheels for CUDA 13, its wheels for CUDA 12, and the two of a toolkit.
    for (const char* relative :
         {"", "../../cuda_cupti/lib/", "../extras/CUPTI/lib64/", "../../../extras/CUPTI/lib64/"}) {
      folders.push_back(runtime.substr(0, name) + relative);
    }
  }
  for (const char* toolkit :
       std::initializer_list<const char*>{std::getenv("CUDA_HOME"), std::getenv("CUDA_PATH"), "/usr/local/cuda"}) {
    if (toolkit == nullptr || *toolkit == '\0') continue;
    folders.push_back(std::string(toolkit) + "/extras/CUPTI/lib64/");
    folders.push_back(std::string(toolkit) + "/lib64/");
  }
  folders.emplace_back();  // The bare name searches the library path.

  std::vector<std::string> candidates;
  for (const std::string& folder : folders) {
    for (const std::string& major : majors) candidates.push_back(folder + "libcupti.so." + major);
  }
  return candidates;
}

// The library is never closed, because CUPTI cannot be unloaded safely.
void* OpenCupti(const std::string& chosen, std::string& problem) {
  if (const std::string loaded = collect::FindLoadedLibrary("libcupti"); !loaded.empty() || !chosen.empty()) {
    void* handle = loaded.empty() ? dlopen(chosen.c_str(), RTLD_LAZY) : dlopen(loaded.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (handle == nullptr) {
      const char* error = dlerror();
      problem = std::string("CUPTI cannot be loaded: ") + (error != nullptr ? error : loaded) +
                ". Set STEPSCOPE_CUPTI_LIBRARY to the path of libcupti.so.12 or libcupti.so.13";
    }
    return handle;
  }
  for (const std::string& candidate : CuptiCandidates()) {
    if (void* handle = dlopen(candidate.c_str(), RTLD_LAZY)) return handle;
  }
  problem =
      "CUPTI was not found, and the driver does not supply it. Install it (pip install nvidia-cuda-cupti for CUDA 13, "
      "nvidia-cuda-cupti-cu12 for CUDA 12) and set STEPSCOPE_CUPTI_LIBRARY to the path of its libcupti.so";
  return nullptr;
}

// CUDA 12 numbers its interface from 18 on; CUDA 13 uses its own version, such as 130001.
bool HasKnownLayout(std::uint32_t version) { return (version >= 18 && version < 100) || version / 10000 == 13; }

}  // namespace

std::string CuptiLibrary::Describe(cupti::Result result) const {
  const char* name = nullptr;
  const bool named = call.get_result_string != nullptr && call.get_result_string(result, &name) == cupti::kSuccess;
  return std::string(named && name != nullptr ? name : "error") + " (" + std::to_string(result) + ")";
}

CuptiLibrary LoadCupti(const std::string& chosen) {
  CuptiLibrary library;
  void* handle = OpenCupti(chosen, library.problem);
  if (handle == nullptr) return library;

  Symbols symbols(handle);
  cupti::Functions& call = library.call;
  symbols.Required("cuptiGetVersion", call.get_version);
  symbols.Required("cuptiSubscribe", call.subscribe);
  symbols.Required("cuptiUnsubscribe", call.unsubscribe);
  symbols.Required("cuptiEnableCallback", call.enable_callback);
  symbols.Required("cuptiActivityRegisterCallbacks", call.register_callbacks);
  symbols.Required("cuptiActivityEnable", call.enable);
  symbols.Required("cuptiActivityDisable", call.disable);
  symbols.Required("cuptiActivityFlushAll", call.flush_all);
  symbols.Required("cuptiActivityGetNextRecord", call.get_next_record);
  symbols.Required("cuptiActivityGetNumDroppedRecords", call.get_dropped_records);
  symbols.Optional("cuptiGetResultString", call.get_result_string);
  symbols.Optional("cuptiActivityFlushPeriod", call.flush_period);
  symbols.Optional("cuptiGetTimestamp", call.get_timestamp);
  symbols.Optional("cuptiActivityRegisterTimestampCallback", call.register_timestamp_callback);
  symbols.Optional("cuptiGetGraphId", call.get_graph_id);
  symbols.Optional("cuptiGetGraphExecId", call.get_graph_executable_id);

  Dl_info found{};
  library.path = dladdr(reinterpret_cast<void*>(call.get_version), &found) != 0 ? found.dli_fname : chosen;
  if (!symbols.missing().empty()) {
    library.problem = library.path + " has no " + symbols.missing() + ". Use the CUPTI of CUDA 12 or 13";
  } else if (LibraryMajor(library.path) == 13 && DriverPredatesCuda13()) {
    library.problem =
        library.path + " needs NVIDIA driver 580 or later. Update the driver, or use the CUPTI of CUDA 12";
  } else if (const cupti::Result result = call.get_version(&library.version)) {
    library.problem = library.path + " does not start: " + library.Describe(result) +
                      ". Check that the NVIDIA driver works and is at least as new as this CUPTI";
  } else if (!HasKnownLayout(library.version)) {
    library.problem = library.path + " is CUPTI version " + std::to_string(library.version) +
                      ", whose records this release cannot read. It supports CUDA 12 and 13";
  }
  return library;
}

}  // namespace stepscope::inject
