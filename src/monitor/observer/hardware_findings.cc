#include <fmt/format.h>

#include <algorithm>

#include "base/core/text.h"
#include "monitor/observer/findings.h"
#include "monitor/sensors/nvml_api.h"

namespace stepscope::observer {
namespace {

using metrics::Series, metrics::TagValue;

// A busy GPU touches its power cap all the time. That matters only if the clock falls below this share of its maximum.
constexpr double kHarmlessClockShare = 0.9;
// Bursts of work, such as tokenising, reach a CPU limit now and then at little cost. Throttling matters only in more
// than this share of the scheduler's periods.
constexpr double kNotableThrottledShare = 0.2;
// While requests queue, a GPU that is the bottleneck is busy for more than this share of the time.
constexpr double kIdleBelow = 0.5;

std::string DeviceName(const Series& series) {
  for (const char* tag : {"device.uuid", "device.bus_id", "device.index"}) {
    if (const std::string_view value = TagValue(series.latest.tags, tag); !value.empty()) return std::string(value);
  }
  return {};
}

bool SameDevice(const Series& a, const Series& b) {
  const auto same = [&](const char* tag) {
    return !TagValue(a.latest.tags, tag).empty() && TagValue(a.latest.tags, tag) == TagValue(b.latest.tags, tag);
  };
  return same("device.uuid") || same("device.bus_id");
}

std::vector<const Series*> CurrentSeries(const State& state, std::initializer_list<const char*> names) {
  std::vector<const Series*> found;
  for (const char* name : names) {
    for (const Series* series : state.store.Named(name)) {
      if (!series->stale && !series->latest.values.empty()) found.push_back(series);
    }
  }
  return found;
}

std::optional<double> GaugeOnDevice(const State& state, const char* name, const Series& device) {
  for (const Series* series : CurrentSeries(state, {name})) {
    if (SameDevice(*series, device)) return series->latest.values[0];
  }
  return std::nullopt;
}

// Returns whether the engine uses this GPU, rather than another job on the host. Returns null if that is not known.
std::optional<bool> IsUsedByEngine(const State& state, const Series& device) {
  auto used = CurrentSeries(
      state, {"cuda_device_busy_nanoseconds", "rocm_device_busy_nanoseconds", "gpu_process_memory_bytes"});
  if (std::any_of(used.begin(), used.end(), [&](const Series* one) { return SameDevice(*one, device); })) return true;
  std::erase_if(used, [](const Series* one) { return !TagValue(one->latest.tags, "device.uuid").starts_with("GPU-"); });
  return used.empty() ? std::nullopt : std::optional(false);
}

void CheckThrottling(const State& state, const Series& reasons, std::vector<Finding>& out) {
  namespace nvml = sensors::nvml;
  const auto mask = static_cast<std::uint64_t>(std::clamp(reasons.latest.values[0], 0.0, 1e18));
  const auto clock = GaugeOnDevice(state, "gpu_clock_sm_megahertz", reasons),
             max_clock = GaugeOnDevice(state, "gpu_max_clock_sm_megahertz", reasons);
  std::string evidence = DeviceName(reasons);
  if (clock && max_clock) evidence += fmt::format(": {:.0f} of {:.0f} MHz", *clock, *max_clock);
  if (const auto heat = GaugeOnDevice(state, "gpu_temperature_celsius", reasons))
    evidence += fmt::format(", {:.0f} °C", *heat);
  if (const auto power = GaugeOnDevice(state, "gpu_power_usage_watts", reasons))
    evidence += fmt::format(", {:.0f} W", *power);

  const auto add = [&](Severity severity, const char* why, const char* action) {
    out.push_back({.kind = Kind::kGpuThrottled,
                   .severity = severity,
                   .title = std::string("A GPU is throttled ") + why,
                   .evidence = evidence + ".",
                   .action = action,
                   .subject = DeviceName(reasons),
                   .hold_ns = kSecond * 3 / 2});
  };
  if (mask & (nvml::kSoftwareThermal | nvml::kHardwareThermal)) {
    add(Severity::kWarning, "by its thermal limit",
        "Check its cooling. Under tensor parallelism every rank waits for this one.");
  } else if (mask & (nvml::kPowerBrake | nvml::kHardwareSlowdown)) {
    add(Severity::kWarning, "by a hardware slowdown", "Check the machine's power supply and cooling.");
  } else if ((mask & nvml::kPowerCap) && !(clock && max_clock && *clock > kHarmlessClockShare * *max_clock)) {
    add(Severity::kNote, "by its power cap",
        "This is normal under full load. If the limit has been lowered, raise it with nvidia-smi -pl.");
  }
}

void CheckHost(const State& state, Nanos now, std::vector<Finding>& out) {
  const auto gained = [&](const char* name, Nanos length) {
    const std::vector<const Series*> series = CurrentSeries(state, {name});
    return series.empty() ? 0 : state.store.Last(length, now).Values(*series[0])[0];
  };
  const double periods = gained("process_cpu_periods", 10 * kSecond);
  const double throttled = gained("process_cpu_throttled_periods", 10 * kSecond);
  if (periods > 0 && throttled > kNotableThrottledShare * periods) {
    out.push_back({.kind = Kind::kCpuThrottled,
                   .severity = Severity::kWarning,
                   .title = "The engine is held back by its CPU limit",
                   .evidence = fmt::format("Its cgroup was throttled in {} of the scheduler's periods.",
                                           FormatShare(throttled / periods)),
                   .action = "Raise or remove the container's CPU limit.",
                   .hold_ns = 3 * kSecond});
  }
  if (const double kills = gained("cgroup_oom_kills", kFaultShownFor); kills > 0) {
    out.push_back({Kind::kHostOom, Severity::kError, "The kernel killed a process because host memory ran out",
                   fmt::format("{:.0f} killed in the engine's cgroup.", kills),
                   "Raise the container's memory limit, or make the engine use less memory."});
  }
}

void CheckStarvation(const State& state, Nanos now, std::vector<Finding>& out) {
  // A thread that shares its core with one other busy thread waits for half of the time.
  constexpr double kStarvedShare = 0.4;
  constexpr Nanos kWindow = 10 * kSecond;
  const std::optional<CpuWait> wait = WorstCpuWait(state, state.store.Last(kWindow, now));
  if (!wait || wait->share < kStarvedShare || state.AlertsSuppressed(now, kWindow) || !state.GaugesShowLoad()) return;
  // An idle scheduler spins, and loses nothing by waiting.
  const vitals::Vitals load = vitals::Measure(state.store, state.store.Last(kWindow / 2, now));
  if (load.running == 0 && !(load.waiting > 0 || load.input_tokens_per_second > 0 || load.output_tokens_per_second > 0))
    return;
  out.push_back(
      {.kind = Kind::kCpuStarved,
       .severity = Severity::kWarning,
       .title = "The engine is starved of CPU",
       .evidence = fmt::format("In process {}, {} waited for a core for {} of the time that it was ready to run.",
                               wait->pid, wait->threads, FormatShare(wait->share)),
       .action = "Give it more cores, move other jobs off them, or reduce its own threads with OMP_NUM_THREADS.",
       .hold_ns = kWindow / 2});
}

void CheckIdleGpu(const State& state, const vitals::Vitals& vitals, Nanos now, std::vector<Finding>& out) {
  // An engine that makes no progress at all is left to the stall detector.
  if (!(vitals.waiting > 0) || !state.GaugesShowLoad() || state.stalls.LongestWait() >= 3 * kSecond) return;
  const std::vector<double> shares = BusyShares(state, now);
  if (shares.empty() || std::ranges::max(shares) >= kIdleBelow) return;
  const std::string running = vitals.running ? fmt::format(" and {:.0f} running", *vitals.running) : "";
  out.push_back(
      {.kind = Kind::kGpuIdle,
       .severity = Severity::kWarning,
       .title = "The GPU is idle while requests queue",
       .evidence = fmt::format("{:.0f} waiting{}, while the {}GPU is busy for {} of the time.", *vitals.waiting,
                               running, shares.size() > 1 ? "busiest " : "", FormatShare(std::ranges::max(shares))),
       .action = "The host is the bottleneck, or the engine's limit on running requests is too low. Look for a thread "
                 "at 100% in `stepscope top`. `stepscope profile --url` finds the code that the GPU waits for.",
       .hold_ns = kSecond * 9 / 2});  // When a load begins, busy time lags behind the queue by less than this.
}

}  // namespace

// If the injected library and the driver both give a share, the higher one counts. Either can miss work, but neither
// invents any.
std::vector<double> BusyShares(const State& state, Nanos now) {
  const metrics::Window window = state.store.Last(3 * kSecond, now);
  const auto trusted = [&](const Series& series) {
    return std::ranges::any_of(state.gpu_processes, [&](const GpuProcess& process) {
      return process.SeesAllKernels() && TagValue(series.latest.tags, "process.pid") == std::to_string(process.pid);
    });
  };
  const bool lossy = std::ranges::any_of(CurrentSeries(state, {"cuda_dropped_records", "rocm_dropped_records"}),
                                         [&](const Series* one) { return window.Values(*one)[0] > 0; });
  std::map<std::string, double> shares;
  for (const Series* busy : CurrentSeries(state, {"cuda_device_busy_nanoseconds", "rocm_device_busy_nanoseconds"})) {
    const std::optional<double> rate = window.PerSecond(*busy);
    if (rate && trusted(*busy) && !lossy) shares[DeviceName(*busy)] += *rate / 1e9;
  }
  for (const Series* device : CurrentSeries(state, {"gpu_utilization_percent"})) {
    // If it is not known which GPUs the engine uses, it counts as idle only if they all are.
    if (!IsUsedByEngine(state, *device).value_or(true)) continue;
    double& share = shares[DeviceName(*device)];
    share = std::max(share, device->latest.values[0] / 100);
  }
  std::vector<double> values;
  values.reserve(shares.size());
  for (const auto& [device, share] : shares) values.push_back(share);
  return values;
}

std::optional<double> MaxOverGpus(const State& state, const char* gauge, bool assume_ours) {
  std::optional<double> maximum;
  for (const Series* series : CurrentSeries(state, {gauge})) {
    if (IsUsedByEngine(state, *series).value_or(assume_ours))
      maximum = std::max(maximum, std::optional(series->latest.values[0]));
  }
  return maximum;
}

std::optional<CpuWait> WorstCpuWait(const State& state, const metrics::Window& window) {
  // Helper threads that wake often and run briefly wait a lot on a core that their main thread fills, but they delay
  // nothing.
  constexpr double kBusyShareOfTime = 0.5, kMinHelperCores = 0.5;
  const std::vector<const Series*> running = CurrentSeries(state, {"process_threads_cpu_nanoseconds"});
  std::optional<CpuWait> worst;
  for (const Series* waiting : CurrentSeries(state, {"process_threads_wait_nanoseconds"})) {
    const auto same =
        std::ranges::find_if(running, [&](const Series* other) { return other->latest.tags == waiting->latest.tags; });
    for (std::size_t i = 0; same != running.end() && i < waiting->latest.frames.size(); ++i) {
      const std::optional<double> waited = window.PerSecond(*waiting, 2 * i), ran = window.PerSecond(**same, 2 * i);
      if (!waited || !ran) continue;
      if (!waiting->latest.frames[i]->name.ends_with("/main") && *ran < kMinHelperCores * kSecond) continue;
      const double share = *waited + *ran < kBusyShareOfTime * kSecond ? 0 : *waited / (*waited + *ran);
      if (!worst || share > worst->share)
        worst = {share, std::string(TagValue(waiting->latest.tags, "process.pid")), waiting->latest.frames[i]->name};
    }
  }
  return worst;
}

void CheckHardware(const State& state, const vitals::Vitals& vitals, Nanos now, std::vector<Finding>& out) {
  for (const Series* reasons : CurrentSeries(state, {"gpu_clocks_throttle_reasons"})) {
    if (IsUsedByEngine(state, *reasons).value_or(true)) CheckThrottling(state, *reasons, out);
  }
  const metrics::Window window = state.store.Last(kFaultShownFor, now);
  for (const Series* faults :
       CurrentSeries(state, {"gpu_xid_critical_errors", "gpu_ecc_errors_uncorrected_volatile"})) {
    const double count = window.Values(*faults)[0];
    if (count <= 0 || !IsUsedByEngine(state, *faults).value_or(true)) continue;
    const bool xid = Contains(faults->latest.name, "xid");
    out.push_back({.kind = xid ? Kind::kGpuXid : Kind::kGpuEcc,
                   .severity = Severity::kError,
                   .title = xid ? "A GPU reported a fault (Xid)" : "A GPU's memory has uncorrected errors",
                   .evidence = fmt::format("{}: {:.0f} in the last 15 minutes.", DeviceName(*faults), count),
                   .action = xid ? "Read the errors, which give the Xid's number and its typical cause."
                                 : "Take the GPU out of service.",
                   .subject = DeviceName(*faults)});
  }
  CheckHost(state, now, out);
  CheckStarvation(state, now, out);
  CheckIdleGpu(state, vitals, now, out);
}

}  // namespace stepscope::observer
