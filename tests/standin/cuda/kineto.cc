// What torch.profiler does to CUPTI, after Kineto's init.cpp, CuptiActivityApi.cpp and CuptiTimestamp.cpp.
#include "tests/standin/cuda/double.h"

namespace stepscope::standin {
namespace {

constexpr CUpti_ActivityKind kKinetoKinds[] = {CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, CUPTI_ACTIVITY_KIND_MEMCPY,
                                               CUPTI_ACTIVITY_KIND_MEMSET};

struct Kineto {
  bool subscribed = false;
  bool cpu_only = false;
  std::atomic<int> kernels = 0;
  alignas(8) std::uint8_t buffer[1 << 20];  // Enough for any test, so one will do.
} kineto;

void KinetoLends(std::uint8_t** buffer, std::size_t* size, std::size_t* max_records) {
  *buffer = kineto.buffer;
  *size = sizeof kineto.buffer;
  *max_records = 0;
}

void KinetoReceives(CUcontext, std::uint32_t, std::uint8_t* buffer, std::size_t, std::size_t valid_size) {
  if (buffer != kineto.buffer) return;  // It drops one that is not its own.
  for (CUpti_Activity* record = nullptr; cuptiActivityGetNextRecord(buffer, valid_size, &record) == CUPTI_SUCCESS;) {
    if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL) ++kineto.kernels;
  }
}

}  // namespace

void PlayKineto(Line& line) {
  if (line.Word() == "stop") {
    if (kineto.cpu_only) return Say("cpu only");
    for (const CUpti_ActivityKind kind : kKinetoKinds) cuptiActivityDisable(kind);
    Drain(true);
    return Say("kernels " + std::to_string(kineto.kernels.exchange(0)));
  }
  // Until August 2026 it subscribed once, never let go, and gave up on the GPU for good if that failed.
  if (line.Word() == "old" && !kineto.subscribed) {
    CUpti_SubscriberHandle handle = nullptr;
    const auto ignore = [](void*, CUpti_CallbackDomain, CUpti_CallbackId, const void*) {};
    kineto.subscribed = cuptiSubscribe(&handle, ignore, nullptr) == CUPTI_SUCCESS;
    kineto.cpu_only |= !kineto.subscribed;
  }
  if (kineto.cpu_only) return;
  cuptiActivityRegisterCallbacks(KinetoLends, KinetoReceives);
  cuptiActivityRegisterTimestampCallback([] { return static_cast<std::uint64_t>(ClockNs() / 1000); });
  for (const CUpti_ActivityKind kind : kKinetoKinds) cuptiActivityEnable(kind);
}

}  // namespace stepscope::standin
