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

// Work that counts in the totals but on no device.
inline constexpr std::uint32_t kNoDevice = std::numeric_limits<std::uint32_t>::max();

// Turns records into cumulative figures, in bounded memory. One thread at a time.
class Tally {
 public:
  // How long a gap waits for a record that would fill it.
  static constexpr std::chrono::seconds kReorderWindow{5};
  static constexpr std::size_t kMaxDevices = 64;

  // Call before each batch of records. `vendor_now_ns` is the present on the records' clock, where that is known:
  // records far from it are refused.
  void BeginDelivery(std::optional<std::int64_t> vendor_now_ns, Clock::time_point now = Clock::now());

  void AddKernel(std::uint32_t device, Span span, const char* name);
  void AddReplay(std::uint32_t device, Span span, std::uint32_t graph_id);
  void AddCopy(std::uint32_t device, Span span, std::string_view kind, std::uint64_t bytes);
  void AddMemset(std::uint32_t device, Span span, std::string_view kind, std::uint64_t bytes);
  void AddSync(Span span, std::string_view kind);

  GraphTable& graphs() { return graphs_; }
  snapshot::Losses& losses() { return figures_.losses; }

  // kNoDevice unless exactly one has had work.
  std::uint32_t OnlyDevice() const { return devices_.size() == 1 ? devices_.front().device.ordinal : kNoDevice; }
  std::vector<std::uint32_t> UnidentifiedDevices() const;
  void Identify(std::uint32_t device, const std::string& uuid, const std::string& bus_id);

  // Collection stops or starts again: settles every gap, and counts none across this moment.
  void Interrupt();
  snapshot::Figures Read(Clock::time_point now = Clock::now());

 private:
  struct DeviceWork {
    snapshot::Device device;
    bool identified = false;
    BusyTime busy;
    std::deque<std::pair<Clock::time_point, std::int64_t>> marks;  // When read, and the newest start by then.
  };
  struct Sum {
    std::int64_t count = 0;
    std::int64_t total_ns = 0;
  };

  bool Admit(Span span);
  void Occupy(std::uint32_t device, Span span, std::int64_t kernel_ns);

  snapshot::Figures figures_;  // Without kernels, graphs and devices, which Read fills in.
  VendorNames kernel_names_;
  std::vector<Sum> kernels_;
  GraphTable graphs_;
  std::vector<DeviceWork> devices_;
  Span plausible_{0, std::numeric_limits<std::int64_t>::max()};
  std::optional<std::int64_t> clock_offset_ns_;  // The vendor's clock less ours.
};

}  // namespace stepscope::collect
