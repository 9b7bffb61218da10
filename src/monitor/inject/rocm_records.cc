#include "monitor/inject/rocm_records.h"

#include <algorithm>
#include <array>
#include <cstdio>

namespace stepscope::inject {
namespace {

// The GEMM libraries register many thousands of kernels that never run. Those beyond this count as unnamed.
constexpr std::size_t kMaxKernelNameBytes = std::size_t{64} << 20;
constexpr std::size_t kBytesPerEntry = 96;

constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kWaitingCalls = {{
    {"hipDeviceSynchronize", "context"},
    {"hipStreamSynchronize", "stream"},
    {"hipEventSynchronize", "event"},
    {"hipStreamWaitEvent", "stream_wait_event"},
}};

// Returns null and counts a loss if the payload is too short for the layout.
template <typename Layout>
const Layout* Payload(const rocm::RecordHeader& header, collect::Tally& tally) {
  if (header.payload != nullptr && *static_cast<const std::uint64_t*>(header.payload) >= sizeof(Layout)) {
    return static_cast<const Layout*>(header.payload);
  }
  ++tally.losses().unreadable;
  return nullptr;
}

std::string_view CopyDirection(int operation) {
  switch (operation) {
    case rocm::kHostToHost:
      return "host_to_host";
    case rocm::kHostToDevice:
      return "host_to_device";
    case rocm::kDeviceToHost:
      return "device_to_host";
    case rocm::kDeviceToDevice:
      return "device_to_device";
    default:
      return "other";
  }
}

}  // namespace

void RocmRecords::AddAgent(const rocm::Agent& agent) {
  std::array<char, 32> text{};
  std::snprintf(text.data(), text.size(), "%04x:%02x:%02x.%x", agent.domain, (agent.location >> 8) & 0xff,
                (agent.location >> 3) & 0x1f, agent.location & 7);
  bus_ids_[agent.id.value] = text.data();
}

bool RocmRecords::AddOperation(int operation, std::string_view name) {
  if (name.ends_with("_spt")) name.remove_suffix(4);  // The same call on a per-thread default stream.
  for (const auto& [call, kind] : kWaitingCalls) {
    if (name == call) sync_kinds_[operation] = kind;
  }
  return sync_kinds_.contains(operation);
}

void RocmRecords::AddKernelName(std::uint64_t kernel, std::string_view symbol) {
  if (symbol.ends_with(".kd")) symbol.remove_suffix(3);
  if (kernel_name_bytes_ >= kMaxKernelNameBytes) return;
  kernel_name_bytes_ += symbol.size() + kBytesPerEntry;
  kernel_names_[kernel] = symbol;
}

std::uint32_t RocmRecords::Ordinal(rocm::Handle agent) {
  auto used = std::find(used_agents_.begin(), used_agents_.end(), agent.value);
  if (used == used_agents_.end()) {
    if (used_agents_.size() >= collect::Tally::kMaxDevices) return collect::kNoDevice;
    used = used_agents_.insert(used, agent.value);
  }
  return static_cast<std::uint32_t>(used - used_agents_.begin());
}

void RocmRecords::CountCopy(const rocm::CopyRecord& copy, collect::Tally& tally) {
  const int operation = copy.head.operation;
  std::uint32_t device = collect::kNoDevice;
  // Without kernels, a device's busy time and gaps would mislead.
  if (kernel_trace_ && operation == rocm::kHostToDevice) device = Ordinal(copy.destination);
  if (kernel_trace_ && (operation == rocm::kDeviceToHost || operation == rocm::kDeviceToDevice)) {
    device = Ordinal(copy.source);
  }
  tally.AddCopy(device, {copy.head.start, copy.head.end}, CopyDirection(operation), copy.bytes);
}

void RocmRecords::Count(const rocm::RecordHeader& header, collect::Tally& tally) {
  if (header.category != rocm::kTracingCategory) return;
  if (header.kind == rocm::kKernelDispatch) {
    if (const auto* dispatch = Payload<rocm::DispatchRecord>(header, tally)) {
      const auto name = kernel_names_.find(dispatch->kernel);
      tally.AddKernel(Ordinal(dispatch->agent), {dispatch->head.start, dispatch->head.end},
                      name != kernel_names_.end() ? name->second.c_str() : nullptr);
    }
  } else if (header.kind == rocm::kMemoryCopy) {
    if (const auto* copy = Payload<rocm::CopyRecord>(header, tally)) CountCopy(*copy, tally);
  } else if (header.kind == rocm::kHipApi) {
    if (const auto* call = Payload<rocm::ApiRecord>(header, tally)) {
      const auto kind = sync_kinds_.find(call->operation);
      if (kind != sync_kinds_.end()) tally.AddSync({call->start, call->end}, kind->second);
    }
  }
}

void RocmRecords::IdentifyDevices(collect::Tally& tally) const {
  for (const std::uint32_t device : tally.UnidentifiedDevices()) {
    const auto bus_id = bus_ids_.find(used_agents_[device]);
    tally.Identify(device, "", bus_id != bus_ids_.end() ? bus_id->second : "");
  }
}

}  // namespace stepscope::inject
