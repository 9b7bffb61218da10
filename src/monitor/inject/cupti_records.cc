#include "monitor/inject/cupti_records.h"

#include <array>
#include <string_view>

#include "monitor/collect/host_process.h"

namespace stepscope::inject {
namespace {

// The indexes are values of CUpti_ActivityMemcpyKind, CUpti_ActivityMemoryKind and CUpti_ActivitySynchronizationType.
constexpr std::array<std::string_view, 11> kCopyKinds = {
    "other",           "host_to_device",  "device_to_host",   "host_to_array", "array_to_host", "array_to_array",
    "array_to_device", "device_to_array", "device_to_device", "host_to_host",  "peer_to_peer"};
constexpr std::array<std::string_view, 8> kMemoryKinds = {"other", "pageable", "pinned",        "device",
                                                          "array", "managed",  "device_static", "managed_static"};
constexpr std::array<std::string_view, 5> kSyncKinds = {"other", "event", "stream_wait_event", "stream", "context"};

std::string_view EnumName(std::span<const std::string_view> names, std::uint32_t kind) {
  return names[kind < names.size() ? kind : 0];
}

template <typename Layout>
const Layout& As(const cupti::Record* record) {
  return *reinterpret_cast<const Layout*>(record);
}

// Finding a record needs the one before it, and another core wrote them, so without this each would be a cache miss.
void Prefetch(std::span<const std::uint8_t> buffer, const cupti::Record* record) {
  const std::size_t ahead = reinterpret_cast<const std::uint8_t*>(record) - buffer.data() + 2048;
  if (ahead + 256 > buffer.size()) return;
  for (std::size_t line = 0; line < 256; line += 64) __builtin_prefetch(&buffer[ahead + line]);
}

// Returns whether it was a kernel inside a graph.
bool CountRecord(const cupti::Record* record, collect::Tally& tally) {
  switch (record->kind) {
    case cupti::Kind::kConcurrentKernel: {
      const auto& kernel = As<cupti::KernelRecord>(record);
      tally.AddKernel(kernel.device, {kernel.start, kernel.end}, kernel.name);
      return kernel.graph != 0;
    }
    case cupti::Kind::kMemcpy:
    case cupti::Kind::kPeerMemcpy: {
      const auto& copy = As<cupti::MemcpyRecord>(record);
      tally.AddCopy(copy.device, {copy.start, copy.end}, EnumName(kCopyKinds, copy.copy_kind), copy.bytes);
      break;
    }
    case cupti::Kind::kMemset: {
      const auto& fill = As<cupti::MemsetRecord>(record);
      tally.AddMemset(fill.device, {fill.start, fill.end}, EnumName(kMemoryKinds, fill.memory_kind), fill.bytes);
      break;
    }
    case cupti::Kind::kSynchronization: {
      const auto& wait = As<cupti::SynchronizationRecord>(record);
      tally.AddSync({wait.start, wait.end}, EnumName(kSyncKinds, wait.type));
      break;
    }
    case cupti::Kind::kGraphTrace: {
      const auto& replay = As<cupti::GraphTraceRecord>(record);
      const std::uint32_t device = replay.device == cupti::kHostDevice ? tally.OnlyDevice() : replay.device;
      tally.AddReplay(device, {replay.start, replay.end}, replay.graph);
      break;
    }
  }
  // Other kinds can arrive without being enabled. Before CUDA 12.9, synchronisation records bring event records.
  return false;
}

}  // namespace

bool CountRecords(std::span<std::uint8_t> buffer, const cupti::Functions& call, const CuptiClock& clock,
                  collect::Collector& collector) {
  collector.WithTally([&](collect::Tally& tally) { tally.BeginDelivery(clock.Now()); });
  bool graph_kernels = false;
  cupti::Record* record = nullptr;
  cupti::Result result = cupti::kSuccess;
  // Only CUPTI knows each record's size, and it must not be called under the tally's lock, so we work in batches.
  while (result == cupti::kSuccess) {
    std::array<const cupti::Record*, 128> batch;
    std::size_t size = 0;
    while (size < batch.size() &&
           (result = call.get_next_record(buffer.data(), buffer.size(), &record)) == cupti::kSuccess) {
      batch[size++] = record;
      Prefetch(buffer, record);
    }
    collector.WithTally([&](collect::Tally& tally) {
      std::size_t done = 0;
      collect::Guarded([&] {
        for (; done < size; ++done) graph_kernels |= CountRecord(batch[done], tally);
      });
      tally.losses().shed += static_cast<std::int64_t>(size - done);
      if (result != cupti::kSuccess && result != cupti::kEndOfBuffer) ++tally.losses().unreadable;
    });
  }
  return graph_kernels;
}

}  // namespace stepscope::inject
