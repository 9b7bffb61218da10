#pragma once

#include <atomic>
#include <mutex>
#include <string>
#include <vector>

#include "monitor/collect/collector.h"
#include "monitor/inject/buffer_pool.h"
#include "monitor/inject/cuda_driver.h"
#include "monitor/inject/cupti_clock.h"
#include "monitor/inject/cupti_library.h"
#include "monitor/inject/graph_walker.h"

namespace stepscope::inject {

// Collects records through CUPTI's activity interface. A process has one instance, which is never destroyed.
//
// It enables no API or launch callbacks, which would cost time on every call. It never calls cuptiFinalize, which waits
// for every context and has crashed with graphs.
class CudaSource final : public collect::Source {
 public:
  // This runs inside cuInit, so it may call CUPTI but not CUDA.
  static void Begin(const snapshot::Options& options);

  void Flush(bool forced) override;
  void Yield() override;
  void Resume() override;
  void CheckHealth() override;

 private:
  enum class Phase : std::uint8_t {
    kDetached,
    kAttached,
    kDisplaced,  // We are attached, but another profiler has taken over CUPTI.
    kEnded,      // Collection has stopped permanently.
  };

  explicit CudaSource(const snapshot::Options& options);

  // Hold attachment_mutex_ while calling these three.
  void Attach(bool resuming);
  std::string TryAttach(bool resuming);
  void Detach(bool flush);

  bool ChangePhase(Phase from, Phase to) { return phase_.compare_exchange_strong(from, to); }
  void HandleDisplacement();
  void End(const std::string& cause);
  void CountDropped();
  void IdentifyDevices();
  void DescribeGraph(const cupti::GraphData& data, void* context);

  static void OnBufferRequested(std::uint8_t** buffer, std::size_t* size, std::size_t* max_records);
  static void OnBufferCompleted(void*, std::uint32_t, std::uint8_t* buffer, std::size_t, std::size_t valid_size);
  static void OnEvent(void*, std::uint32_t domain, std::uint32_t id, const void* data);

  // The instance is global because CUPTI's buffer callbacks carry no user pointer.
  static inline CudaSource* instance_ = nullptr;

  collect::Collector collector_;
  const CuptiLibrary library_;
  const CudaDriver driver_;
  GraphWalker walker_;
  CuptiClock clock_;
  BufferPool buffers_;
  std::atomic<Phase> phase_ = Phase::kDetached;
  std::atomic<bool> expect_whole_graphs_ = false;

  std::mutex attachment_mutex_;  // It is held across calls to CUPTI, so no callback may take it.
  void* subscriber_ = nullptr;
  std::vector<cupti::Kind> enabled_;
};

}  // namespace stepscope::inject
