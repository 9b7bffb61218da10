#include "monitor/observer/activity.h"

#include <algorithm>
#include <optional>

#include "base/core/numbers.h"
#include "base/os/ports.h"
#include "monitor/observer/findings.h"

namespace stepscope::observer {
namespace {

constexpr Nanos kActivityWindow = 3 * kSecond;
// These are shares of a core. Both are low, since the engine may be sharing its cores.
constexpr double kBusyCores = 0.1, kWorkingCores = 0.03;
// A forward pass or a compiler touches new memory all the time, and a loop that spins touches none.
constexpr double kWorkingFaultsPerSecond = 100;

int PidOf(const metrics::Tags& tags) { return ParseNumber<int>(metrics::TagValue(tags, "process.pid")).value_or(0); }

std::map<int, double> RatesByPid(const State& state, const char* name, Nanos now) {
  const metrics::Window window = state.store.Last(kActivityWindow, now);
  std::map<int, double> rates;
  for (const metrics::Series* series : state.store.Named(name))
    rates[PidOf(series->latest.tags)] += window.PerSecond(*series).value_or(0);
  return rates;
}

// Returns all of the engine's processes, except those whose title names another rank.
std::set<int> ProcessesOfRank(const State& state, const ProcessStates& processes, const std::string& rank) {
  std::set<int> pids;
  for (const auto& [pid, stat] : processes.by_pid) pids.insert(pid);
  if (rank.empty()) return pids;
  for (const auto& [pid, title] : CommandLines(state)) {
    auto groups = state.stalls.traits().engine_title.Match(title);
    if (groups && (*groups)["rank"] != rank) pids.erase(pid);
  }
  return pids;
}

// A front end keeps accepting requests while its scheduler hangs, so its activity proves nothing.
bool IsFrontEnd(const ProcessStates& processes, int pid) {
  const auto is_scheduler = [&](const auto& entry) {
    const int parent = entry.second.parent;
    return !processes.listeners.contains(entry.first) && processes.listeners.contains(parent);
  };
  return processes.listeners.contains(pid) && std::ranges::any_of(processes.by_pid, is_scheduler);
}

}  // namespace

ProcessStates ReadProcessStates(const std::set<int>& pids, int port) {
  ProcessStates processes;
  if (port != 0) processes.listeners = os::FindListenersAmong(pids, port);
  for (const int pid : pids) {
    if (const std::optional<os::ProcessStat> stat = os::ReadProcessStat("", pid)) processes.by_pid[pid] = *stat;
  }
  return processes;
}

std::map<int, std::string> CommandLines(const State& state) {
  std::map<int, std::string> lines;
  for (const auto& [key, seen] : state.resources) {
    const int pid = PidOf(seen.resource.tags);
    if (seen.resource.kind == "process" && state.pids.contains(pid))
      lines[pid] = metrics::TagValue(seen.resource.attributes, "process.command_line");
  }
  return lines;
}

rules::Activity MeasureActivity(const State& state, const ProcessStates& processes, const std::string& rank,
                                Nanos now) {
  using rules::Activity;
  const std::set<int> pids = ProcessesOfRank(state, processes, rank);
  std::map<int, double> cpu = RatesByPid(state, "process_cpu_nanoseconds", now);
  std::map<int, double> faults = RatesByPid(state, "process_page_faults", now);
  bool working = false, busy = false;
  for (const int pid : pids) {
    const char run_state = processes.by_pid.at(pid).state;
    if (run_state == 'T' || run_state == 't') return Activity::kStopped;
    if (IsFrontEnd(processes, pid)) continue;
    const double cores = cpu[pid] / kSecond;
    working |= cores >= kWorkingCores && faults[pid] >= kWorkingFaultsPerSecond;
    // A worker that is starved of CPU is still ready to run. A listener is too, just after a scrape, so it does not
    // count.
    const bool is_worker = !processes.listeners.empty() && !processes.listeners.contains(pid);
    busy |= cores >= kBusyCores || (is_worker && run_state == 'R');
  }
  bool sees_kernels = false;
  for (const GpuProcess& process : state.gpu_processes) {
    if (!pids.contains(process.pid)) continue;
    sees_kernels |= process.SeesAllKernels();
    working |= process.last_work_ns != 0 && now - process.last_work_ns <= kActivityWindow;
  }
  // The driver's figures cover the GPUs of every rank, so they cannot prove that one rank is working.
  const std::optional<double> memory_traffic = MaxOverGpus(state, "gpu_memory_utilization_percent", false);
  if (working || (rank.empty() && memory_traffic > 0)) return Activity::kWorking;
  const bool gpu_busy = std::ranges::any_of(BusyShares(state, now), [](double share) { return share > 0; });
  if (memory_traffic == 0 && (sees_kernels || !gpu_busy)) return Activity::kNone;
  if (busy || gpu_busy) return Activity::kBusy;
  return processes.listeners.empty() ? Activity::kUnknown : Activity::kNone;
}

}  // namespace stepscope::observer
