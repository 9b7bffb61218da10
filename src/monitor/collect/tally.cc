#include "monitor/collect/tally.h"

#include <algorithm>
#include <cstdlib>

#include "monitor/snapshot/system.h"

namespace stepscope::collect {
namespace {

constexpr std::int64_t kSecondNs = 1'000'000'000;
constexpr std::int64_t kMaxRecordNs = 3600 * kSecondNs;
// A flush can stall for minutes, so a record may lie much further in the past than in the future.
constexpr std::int64_t kMaxRecordAgeNs = 24 * 3600 * kSecondNs;
constexpr std::int64_t kMaxFutureNs = 60 * kSecondNs;
constexpr std::int64_t kClockStepNs = kSecondNs;

void AddTo(std::vector<snapshot::Total>& totals, std::string_view kind, Span span, std::uint64_t bytes) {
  auto total = std::find_if(totals.begin(), totals.end(), [&](const auto& row) { return row.name == kind; });
  if (total == totals.end()) total = totals.insert(total, {.name = std::string(kind)});
  ++total->count;
  total->total_ns += span.end - span.start;
  total->bytes = static_cast<std::int64_t>(static_cast<std::uint64_t>(total->bytes) + bytes);
}

}  // namespace

void Tally::BeginDelivery(std::optional<std::int64_t> vendor_now_ns, Clock::time_point now) {
  figures_.last_delivery_ns = snapshot::EpochNs();
  kernel_names_.BeginDelivery();
  if (!vendor_now_ns) return;
  plausible_ = {std::max<std::int64_t>(*vendor_now_ns - kMaxRecordAgeNs, 0), *vendor_now_ns + kMaxFutureNs};

  const std::int64_t offset = *vendor_now_ns - std::chrono::nanoseconds(now.time_since_epoch()).count();
  if (clock_offset_ns_ && std::abs(offset - *clock_offset_ns_) > kClockStepNs) {
    for (DeviceWork& work : devices_) {
      work.busy.Restart();
      work.reads.clear();
    }
  }
  clock_offset_ns_ = offset;
}

bool Tally::Validate(Span span) {
  snapshot::Losses& losses = figures_.losses;
  if (span.start == 0 || span.end == 0) {
    ++losses.untimed;
  } else if (span.end < span.start) {
    ++losses.reversed;
  } else if (span.start < plausible_.start || span.end > plausible_.end || span.end - span.start > kMaxRecordNs) {
    ++losses.absurd;
  } else {
    ++figures_.records;
    return true;
  }
  return false;
}

void Tally::AddBusyTime(std::uint32_t device, Span span, std::int64_t kernel_ns) {
  auto work = devices_.begin();
  while (work != devices_.end() && work->device.ordinal != device) ++work;
  if (work == devices_.end()) {
    if (device == kNoDevice || devices_.size() >= kMaxDevices) return;
    work = devices_.insert(work, {.device = {.ordinal = device}});
  }
  work->device.kernel_ns += kernel_ns;
  if (!work->busy.Add(span)) ++figures_.losses.late;
}

void Tally::AddKernel(std::uint32_t device, Span span, const char* name) {
  if (!Validate(span)) return;
  const std::uint32_t row = kernel_names_.Intern(name);
  if (row >= kernels_.size()) kernels_.resize(row + 1);
  ++kernels_[row].count;
  kernels_[row].total_ns += span.end - span.start;
  AddBusyTime(device, span, span.end - span.start);
}

void Tally::AddReplay(std::uint32_t device, Span span, std::uint32_t graph_id) {
  if (!Validate(span)) return;
  graphs_.AddReplay(graph_id, span.end - span.start);
  AddBusyTime(device, span, span.end - span.start);
}

void Tally::AddCopy(std::uint32_t device, Span span, std::string_view kind, std::uint64_t bytes) {
  if (!Validate(span)) return;
  AddTo(figures_.copies, kind, span, bytes);
  AddBusyTime(device, span, 0);
}

void Tally::AddMemset(std::uint32_t device, Span span, std::string_view kind, std::uint64_t bytes) {
  if (!Validate(span)) return;
  AddTo(figures_.memsets, kind, span, bytes);
  AddBusyTime(device, span, 0);
}

void Tally::AddSync(Span span, std::string_view kind) {
  if (Validate(span)) AddTo(figures_.syncs, kind, span, 0);
}

std::vector<std::uint32_t> Tally::UnidentifiedDevices() const {
  std::vector<std::uint32_t> devices;
  for (const DeviceWork& work : devices_) {
    if (!work.identified) devices.push_back(work.device.ordinal);
  }
  return devices;
}

void Tally::Identify(std::uint32_t device, const std::string& uuid, const std::string& bus_id) {
  for (DeviceWork& work : devices_) {
    if (work.device.ordinal != device) continue;
    work.device.uuid = uuid;
    work.device.bus_id = bus_id;
    work.identified = true;
  }
}

void Tally::Interrupt() {
  for (DeviceWork& work : devices_) work.busy.Interrupt();
}

snapshot::Figures Tally::Read(Clock::time_point now) {
  snapshot::Figures figures = figures_;
  figures.kernels.reserve(kernels_.size());
  for (std::size_t row = 0; row < kernels_.size(); ++row) {
    figures.kernels.push_back({kernel_names_.names()[row], kernels_[row].count, kernels_[row].total_ns});
  }
  graphs_.CopyTo(figures);

  for (DeviceWork& work : devices_) {
    work.reads.emplace_back(now, work.busy.newest_start());
    std::int64_t finalised = 0;
    for (; now - work.reads.front().first >= kReorderWindow; work.reads.pop_front())
      finalised = work.reads.front().second;
    work.busy.Finalise(finalised);
    work.device.busy_ns = work.busy.busy_ns();
    work.device.idle_gaps = work.busy.gaps();
    figures.devices.push_back(work.device);
  }
  return figures;
}

}  // namespace stepscope::collect
