// The CUPTI double's buffers.
#include <cstring>
#include <thread>
#include <utility>

#include "tests/standin/cuda/double.h"

namespace stepscope::standin {
namespace {

// The real one sets no limit, but a script makes records far faster than a GPU does.
constexpr std::size_t kMaxQueuedBuffers = 8;

std::size_t RecordSize(CUpti_ActivityKind kind) {
  switch (kind) {
    case CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL:
      return sizeof(Kernel);
    case CUPTI_ACTIVITY_KIND_MEMCPY:
      return sizeof(Memcpy);
    case CUPTI_ACTIVITY_KIND_MEMCPY2:
      return sizeof(PeerMemcpy);
    case CUPTI_ACTIVITY_KIND_MEMSET:
      return sizeof(Memset);
    case CUPTI_ACTIVITY_KIND_SYNCHRONIZATION:
      return sizeof(Synchronization);
    case CUPTI_ACTIVITY_KIND_GRAPH_TRACE:
      return sizeof(GraphTrace);
    default:
      return 24;
  }
}

CUptiResult Step(std::uint8_t* buffer, std::size_t valid_size, CUpti_Activity** record) {
  std::uint8_t* next = buffer;
  if (*record != nullptr)
    next = reinterpret_cast<std::uint8_t*>(*record) + RecordSize((*record)->kind) + TheDouble().padding;
  if (next >= buffer + valid_size) return CUPTI_ERROR_MAX_LIMIT_REACHED;
  if (reinterpret_cast<CUpti_Activity*>(next)->kind == CUPTI_ACTIVITY_KIND_INVALID) return CUPTI_ERROR_INVALID_KIND;
  *record = reinterpret_cast<CUpti_Activity*>(next);
  return CUPTI_SUCCESS;
}

void DeliverQueued(std::unique_lock<std::recursive_mutex>& lock) {
  Double& cupti = TheDouble();
  while (!cupti.full.empty()) {
    const Buffer buffer = cupti.full.front();
    cupti.full.pop_front();
    ++cupti.delivering;
    lock.unlock();
    Deliver(buffer);
    lock.lock();
    --cupti.delivering;
    cupti.changed.notify_all();
  }
}

void StartWorker() {
  std::thread([] {
    Double& cupti = TheDouble();
    std::unique_lock lock(cupti.mutex);
    while (true) {
      cupti.changed.wait(lock, [&] { return !cupti.full.empty(); });
      DeliverQueued(lock);
    }
  }).detach();
}

}  // namespace

thread_local bool in_callback = false;

Double& TheDouble() {
  static auto* const cupti = new Double;
  return *cupti;
}

std::uint64_t Stamp(std::uint64_t epoch_ns) {
  const CUpti_TimestampCallbackFunc clock = TheDouble().clock;
  if (clock == nullptr || epoch_ns == 0) return epoch_ns;
  const std::int64_t offset = static_cast<std::int64_t>(clock()) - ClockNs();
  return std::abs(offset) < 60'000'000'000 ? epoch_ns : epoch_ns + offset;
}

void Deliver(const Buffer& buffer) {
  std::unique_lock lock(TheDouble().mutex);
  // Whoever registered last gets it, whoever lent it.
  const CUpti_BuffersCallbackCompleteFunc completed = TheDouble().completed;
  lock.unlock();
  in_callback = true;
  completed(nullptr, 0, buffer.bytes, buffer.size, buffer.used);
  in_callback = false;
}

void Emit(const void* record, std::size_t size, bool unasked) {
  Double& cupti = TheDouble();
  std::unique_lock lock(cupti.mutex);
  if (!unasked && !cupti.enabled.contains(static_cast<const CUpti_Activity*>(record)->kind)) return;
  Buffer& buffer = cupti.current;
  if (buffer.bytes != nullptr && buffer.used + size + cupti.padding > buffer.size) {
    cupti.full.push_back(std::exchange(buffer, {}));
    if (!std::exchange(cupti.worker_started, true)) StartWorker();
    cupti.changed.notify_all();
    cupti.changed.wait(lock, [&] { return cupti.full.size() < kMaxQueuedBuffers; });
  }
  if (buffer.bytes == nullptr) {
    std::size_t max_records = 0;
    in_callback = true;
    cupti.requested(&buffer.bytes, &buffer.size, &max_records);
    in_callback = false;
    // The release notes for CUDA 12.9 list a crash when a buffer is refused.
    if (buffer.bytes == nullptr || buffer.size < 1024) Forbid("a buffer was refused");
    if (reinterpret_cast<std::uintptr_t>(buffer.bytes) % 8 != 0) Forbid("a buffer is not aligned to 8 bytes");
  }
  std::memcpy(buffer.bytes + buffer.used, record, size);
  std::memset(buffer.bytes + buffer.used + size, 0xee, cupti.padding);
  buffer.used += size + cupti.padding;
}

void Drain(bool forced) {
  Double& cupti = TheDouble();
  std::unique_lock lock(cupti.mutex);
  if (cupti.current.bytes != nullptr && (forced || !cupti.current.unfinished)) {
    cupti.full.push_back(std::exchange(cupti.current, {}));
  }
  DeliverQueued(lock);
  cupti.changed.wait(lock, [&] { return cupti.delivering == 0; });
}

void Notify(CUpti_CallbackDomain domain, CUpti_CallbackId id, const void* data) {
  std::unique_lock lock(TheDouble().mutex);
  const CUpti_CallbackFunc subscriber = TheDouble().callbacks.contains({domain, id}) ? TheDouble().subscriber : nullptr;
  lock.unlock();
  in_callback = true;
  if (subscriber != nullptr) subscriber(nullptr, domain, id, data);
  in_callback = false;
}

}  // namespace stepscope::standin

extern "C" CUptiResult cuptiActivityGetNextRecord(uint8_t* buffer, size_t valid_size, CUpti_Activity** record) {
  using namespace stepscope::standin;
  CUpti_Activity* theirs = *record;
  const CUptiResult result = Step(buffer, valid_size, record);
  if (const auto referee = TheDouble().referee.load()) {
    if (referee(buffer, valid_size, &theirs) != result || (result == CUPTI_SUCCESS && theirs != *record)) {
      Forbid("the real CUPTI walks this buffer differently");
    }
    if (result == CUPTI_SUCCESS) ++TheDouble().refereed;
  }
  return result;
}
