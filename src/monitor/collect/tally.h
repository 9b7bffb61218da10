#pragma once

#include <chrono>
#include <deque>
#include <limits>
#include <optional>
#include <string>
#include <vector>

#include "monitor/collect/busy_time.h"
#include "monitor/collect/graph_table.h"
#include "monitor/collect/name_table.h"
#include "monitor/snapshot/snapshot.h"

namespace stepscope::collect {

using Clock = std::chrono::steady_clock;

// Work with this device number counts in the totals, but on no device.
inline constexpr std::uint32_t kNoDevice = std::numeric_limits<std::uint32_t>::max();

// Turns records into cumulative figures in bounded memory. It is not thread-safe.
class Tally {
 public:
  // A gap is counted only after this long, in case a late record fills it.
  static constexpr std::chrono::seconds kReorderWindow{5};
  static constexpr std::size_t kMaxDevices = 64;

  // Call this before each batch of records. `vendor_now_ns` is the current time on the records' clock, if that is
  // known. Records whose times lie far from it are rejected.
  void BeginDelivery(std::optional<std::int64_t> vendor_now_ns, Clock::time_point now = Clock::now());

  void AddKernel(std::uint32_t device, Span span, const char* name);
  void AddReplay(std::uint32_t device, Span span, std::uint32_t graph_id);
  void AddCopy(std::uint32_t device, Span span, std::string_view kind, std::uint64_t bytes);
  void AddMemset(std::uint32_t device, Span span, std::string_view kind, std::uint64_t bytes);
  void AddSync(Span span, std::string_view kind);

  GraphTable& graphs() { return graphs_; }
  snapshot::Losses& losses() { return figures_.losses; }

  // Returns kNoDevice unless exactly one device has had work.
  std::uint32_t OnlyDevice() const { return devices_.size() == 1 ? devices_.front().device.ordinal : kNoDevice; }
  std::vector<std::uint32_t> UnidentifiedDevices() const;
  void Identify(std::uint32_t device, const std::string& uuid, const std::string& bus_id);

  // Call this when collection stops or starts again. It counts all pending gaps, and none across this moment.
  void Interrupt();
  snapshot::Figures Read(Clock::time_point now = Clock::now());

 private:
  struct DeviceWork {
    snapshot::Device device;
    bool identified = false;
    BusyTime busy;
    // For each recent call of Read, this holds its time and the newest start of a span until then.
    std::deque<std::pair<Clock::time_point, std::int64_t>> reads;
  };
  struct Sum {
    std::int64_t count = 0;
    std::int64_t total_ns = 0;
  };

  bool Validate(Span span);
  void AddBusyTime(std::uint32_t device, Span span, std::int64_t kernel_ns);

  snapshot::Figures figures_;  // Read adds the kernels, graphs and devices.
  VendorNames kernel_names_;
  std::vector<Sum> kernels_;
  GraphTable graphs_;
  std::vector<DeviceWork> devices_;
  Span plausible_{0, std::numeric_limits<std::int64_t>::max()};
  std::optional<std::int64_t> clock_offset_ns_;  // The vendor's clock minus ours.
};

}  // namespace stepscope::collect
