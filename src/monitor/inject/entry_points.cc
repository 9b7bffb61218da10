// These are the library's only exported symbols. Nothing runs when it is merely loaded.
#include <atomic>

#include "monitor/collect/host_process.h"
#include "monitor/inject/cuda_source.h"
#include "monitor/inject/rocm_source.h"
#include "monitor/snapshot/injection.h"

namespace {

// Does nothing on a second call, or in a process that inherited the driver's variable but not ours.
template <typename Begin>
void BeginOnce(std::atomic_flag& begun, Begin begin) {
  if (begun.test_and_set()) return;
  stepscope::collect::Guarded([&] {
    const stepscope::snapshot::Options options = stepscope::snapshot::ReadOptions();
    if (!options.folder.empty()) begin(options);
  });
}

}  // namespace

// The CUDA driver calls this during cuInit. It reports success whatever happens, so that the engine runs on.
extern "C" [[gnu::visibility("default")]] int InitializeInjection() {
  static constinit std::atomic_flag begun;
  BeginOnce(begun, stepscope::inject::CudaSource::Begin);
  return 1;
}

// rocprofiler-sdk calls this when the HIP runtime starts.
extern "C" [[gnu::visibility("default")]] stepscope::inject::rocm::Tool* rocprofiler_configure(
    std::uint32_t version, const char* /*version_text*/, std::uint32_t /*priority*/, void* /*client*/) {
  static constinit std::atomic_flag begun;
  stepscope::inject::rocm::Tool* tool = nullptr;
  BeginOnce(begun, [&](const auto& options) { tool = stepscope::inject::RocmSource::Configure(version, options); });
  return tool;
}
