#include <fmt/format.h>

#include <algorithm>

#include "base/core/text.h"
#include "monitor/observer/findings.h"
#include "monitor/observer/vitals.h"
#include "monitor/sensors/nvml_api.h"

namespace stepscope::observer {
namespace {

using metrics::Series;
using metrics::TagValue;

// A GPU that works hard brushes its power cap all day. It matters only where it costs more clock speed than this.
constexpr double kHarmlessClockShare = 0.9;
// Of the scheduler's periods. Bursts, as of tokenising, reach a CPU limit now and then at no great cost.
constexpr double kNotableThrottledShare = 0.2;
// With requests queued, a GPU that sets the pace works most of the time.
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

std::vector<const Series*> Fresh(const State& state, std::initializer_list<const char*> names) {
  std::vector<const Series*> found;
  for (const char* name : names) {
    for (const Series* series : state.store.Named(name)) {
      if (!series->stale && !series->latest.values.empty()) found.push_back(series);
    }
  }
  return found;
}

std::optional<double> OnDevice(const State& state, const char* name, const Series& device) {
  for (const Series* series : Fresh(state, {name})) {
    if (SameDevice(*series, device)) return series->latest.values[0];
  }
  return std::nullopt;
}

// A host's other GPUs belong to other jobs. Nothing where it is not known which are the engine's.
std::optional<bool> IsEngines(const State& state, const Series& device) {
  auto used =
      Fresh(state, {"cuda_device_busy_nanoseconds", "rocm_device_busy_nanoseconds", "gpu_process_memory_bytes"});
  if (std::any_of(used.begin(), used.end(), [&](const Series* one) { return SameDevice(*one, device); })) return true;
  std::erase_if(used, [](const Series* one) { return !TagValue(one->latest.tags, "device.uuid").starts_with("GPU-"); });
  return used.empty() ? std::nullopt : std::optional(false);
}

void CheckThrottling(const State& state, const Series& reasons, std::vector<Finding>& out) {
  namespace nvml = sensors::nvml;
  const auto mask = static_cast<std::uint64_t>(std::clamp(reasons.latest.values[0], 0.0, 1e18));
  const auto clock = OnDevice(state, "gpu_clock_sm_megahertz", reasons),
             most = OnDevice(state, "gpu_max_clock_sm_megahertz", reasons);
  std::string evidence = DeviceName(reasons);
  if (clock && most) evidence += fmt::format(": {:.0f} of {:.0f} MHz", *clock, *most);
  if (const auto heat = OnDevice(state, "gpu_temperature_celsius", reasons))
    evidence += fmt::format(", {:.0f} °C", *heat);
  if (const auto power = OnDevice(state, "gpu_power_usage_watts", reasons))
    evidence += fmt::format(", {:.0f} W", *power);

  const auto add = [&](Severity severity, const char* why, const char* action) {
    out.push_back({"gpu_throttled", severity, std::string("A GPU is throttled ") + why, evidence + ".", action,
                   DeviceName(reasons), kSecond * 3 / 2});
  };
  if (mask & (nvml::kSoftwareThermal | nvml::kHardwareThermal)) {
    add(Severity::kWarning, "by its thermal limit",
        "Check its cooling. Under tensor parallelism every rank waits for this one.");
  } else if (mask & (nvml::kPowerBrake | nvml::kHardwareSlowdown)) {
    add(Severity::kWarning, "by a hardware slowdown", "Check the machine's power supply and cooling.");
  } else if ((mask & nvml::kPowerCap) && !(clock && most && *clock > kHarmlessClockShare * *most)) {
    add(Severity::kNote, "by its power cap",
        "This is usual under full load. If the limit has been lowered, raise it with nvidia-smi -pl.");
  }
}

void CheckHost(const State& state, Nanos now, std::vector<Finding>& out) {
  const auto gained = [&](const char* name, Nanos length) {
    const std::vector<const Series*> series = Fresh(state, {name});
    return series.empty() ? 0 : state.store.Last(length, now).Values(*series[0])[0];
  };
  const double periods = gained("process_cpu_periods", 10 * kSecond);
  const double throttled = gained("process_cpu_throttled_periods", 10 * kSecond);
  if (periods > 0 && throttled > kNotableThrottledShare * periods) {
    out.push_back(
        {"cpu_throttled", Severity::kWarning, "The engine is held back by its CPU limit",
         fmt::format("Its cgroup was throttled in {} of the scheduler's periods.", FormatShare(throttled / periods)),
         "Raise or remove the container's CPU limit.", "", 3 * kSecond});
  }
  if (const double kills = gained("cgroup_oom_kills", kFaultShownFor); kills > 0) {
    out.push_back({"host_oom", Severity::kError, "The kernel killed a process for want of host memory",
                   fmt::format("{:.0f} killed in the engine's cgroup.", kills),
                   "Raise the container's memory limit, or use less."});
  }
}

void CheckStarvation(const State& state, Nanos now, std::vector<Finding>& out) {
  // A core that is shared with one other busy thread gives a half.
  constexpr double kStarvedShare = 0.4;
  constexpr Nanos kWindow = 10 * kSecond;
  const std::optional<CpuWait> wait = WorstCpuWait(state, state.store.Last(kWindow, now));
  if (!wait || wait->share < kStarvedShare || state.IsExcused(now, kWindow) || !state.GaugesShowLoad()) return;
  // An idle scheduler spins, and loses nothing by waiting.
  const Vitals vitals = MeasureVitals(state.store, state.store.Last(kWindow / 2, now));
  if (vitals.running == 0 && !(vitals.waiting > 0) && !(vitals.input_tokens_per_second > 0) &&
      !(vitals.output_tokens_per_second > 0))
    return;
  out.push_back(
      {"cpu_starved", Severity::kWarning, "The engine is starved of CPU",
       fmt::format("In process {}, {} waited for a core for {} of the time that it was ready to run.", wait->pid,
                   wait->threads, FormatShare(wait->share)),
       "Give it more cores, or move what shares them: other jobs, or its own spare threads (OMP_NUM_THREADS).", "",
       kWindow / 2});
}

}  // namespace

// Where the injected library and the driver's counter both know, the higher counts: either can miss work, and neither
// invents any.
std::vector<double> BusyShares(const State& state, Nanos now) {
  const metrics::Window window = state.store.Last(3 * kSecond, now);
  const auto trusted = [&](const Series& series) {
    return std::any_of(state.gpu_processes.begin(), state.gpu_processes.end(), [&](const GpuProcess& process) {
      return process.Trusted() && TagValue(series.latest.tags, "process.pid") == std::to_string(process.pid);
    });
  };
  const auto losses = Fresh(state, {"cuda_dropped_records", "rocm_dropped_records"});
  const bool lossy =
      std::any_of(losses.begin(), losses.end(), [&](const Series* one) { return window.Values(*one)[0] > 0; });
  std::map<std::string, double> shares;
  for (const Series* busy : Fresh(state, {"cuda_device_busy_nanoseconds", "rocm_device_busy_nanoseconds"})) {
    const std::optional<double> rate = window.PerSecond(*busy);
    if (rate && trusted(*busy) && !lossy) shares[DeviceName(*busy)] += *rate / 1e9;
  }
  const std::vector<const Series*> devices = Fresh(state, {"gpu_utilization_percent"});
  for (const Series* device : devices) {
    // Where it is not known which GPUs are the engine's, it is idle only if they all are.
    if (!IsEngines(state, *device).value_or(true)) continue;
    double& share = shares[DeviceName(*device)];
    share = std::max(share, device->latest.values[0] / 100);
  }
  std::vector<double> values;
  values.reserve(shares.size());
  for (const auto& [device, share] : shares) values.push_back(share);
  return values;
}

std::optional<double> GpuMemoryUsed(const State& state) {
  std::optional<double> most;
  for (const Series* series : Fresh(state, {"gpu_memory_used_bytes"})) {
    if (IsEngines(state, *series).value_or(true)) most = std::max(most, std::optional(series->latest.values[0]));
  }
  return most;
}

std::optional<double> GpuMemoryTraffic(const State& state) {
  std::optional<double> most;
  for (const Series* series : Fresh(state, {"gpu_memory_utilization_percent"})) {
    if (IsEngines(state, *series).value_or(false)) most = std::max(most, std::optional(series->latest.values[0] / 100));
  }
  return most;
}

std::optional<CpuWait> WorstCpuWait(const State& state, const metrics::Window& window) {
  // Helpers that wake often and run briefly wait long on a core that their own main thread fills, and hold nothing up.
  constexpr double kBusyShareOfTime = 0.5, kLeastRunningOfHelpers = 0.5;
  const std::vector<const Series*> running = Fresh(state, {"process_threads_cpu_nanoseconds"});
  std::optional<CpuWait> worst;
  for (const Series* waiting : Fresh(state, {"process_threads_wait_nanoseconds"})) {
    const auto same =
        std::ranges::find_if(running, [&](const Series* other) { return other->latest.tags == waiting->latest.tags; });
    for (std::size_t i = 0; same != running.end() && i < waiting->latest.frames.size(); ++i) {
      const std::optional<double> waited = window.PerSecond(*waiting, 2 * i), ran = window.PerSecond(**same, 2 * i);
      if (!waited || !ran) continue;
      if (!waiting->latest.frames[i]->name.ends_with("/main") && *ran < kLeastRunningOfHelpers * kSecond) continue;
      const double share = *waited + *ran < kBusyShareOfTime * kSecond ? 0 : *waited / (*waited + *ran);
      if (!worst || share > worst->share)
        worst = {share, std::string(TagValue(waiting->latest.tags, "process.pid")), waiting->latest.frames[i]->name};
    }
  }
  return worst;
}

void CheckHardware(const State& state, Nanos now, std::vector<Finding>& out) {
  for (const Series* reasons : Fresh(state, {"gpu_clocks_throttle_reasons"})) {
    if (IsEngines(state, *reasons).value_or(true)) CheckThrottling(state, *reasons, out);
  }
  const metrics::Window window = state.store.Last(kFaultShownFor, now);
  for (const Series* faults : Fresh(state, {"gpu_xid_critical_errors", "gpu_ecc_errors_uncorrected_volatile"})) {
    const double count = window.Values(*faults)[0];
    if (count <= 0 || !IsEngines(state, *faults).value_or(true)) continue;
    const bool xid = Contains(faults->latest.name, "xid");
    out.push_back({xid ? "gpu_xid" : "gpu_ecc", Severity::kError,
                   xid ? "A GPU reported a fault (Xid)" : "A GPU's memory has uncorrected errors",
                   fmt::format("{}: {:.0f} in the last 15 minutes.", DeviceName(*faults), count),
                   xid ? "The errors give the Xid's number and its usual meaning." : "Take the GPU out of service.",
                   DeviceName(*faults)});
  }
  CheckHost(state, now, out);
  CheckStarvation(state, now, out);
}

void CheckIdleGpu(const State& state, Nanos now, std::vector<Finding>& out) {
  const Vitals vitals = MeasureVitals(state.store, {});
  const std::vector<double> shares = BusyShares(state, now);
  if (!(vitals.waiting > 0) || shares.empty() || !state.GaugesShowLoad()) return;
  // An engine that makes no progress at all is for the stall detector to judge.
  if (state.stalls.LongestWait() >= 3 * kSecond) return;
  const double busiest = *std::max_element(shares.begin(), shares.end());
  if (busiest >= kIdleBelow) return;
  std::string evidence = fmt::format("{:.0f} waiting", *vitals.waiting);
  if (vitals.running) evidence += fmt::format(" and {:.0f} running", *vitals.running);
  evidence +=
      fmt::format(", while the {}GPU works {} of the time.", shares.size() > 1 ? "busiest " : "", FormatShare(busiest));
  out.push_back(
      {"gpu_idle", Severity::kWarning, "The GPU is idle while requests queue", evidence,
       "The host sets the pace, or the engine's limit on running requests is too low. Look for a thread at 100% in "
       "`stepscope top`; `stepscope profile --url` finds the code that the GPU waits for.",
       "", kSecond * 9 / 2});  // Longer than busy time trails the queue when a load begins.
}

}  // namespace stepscope::observer
