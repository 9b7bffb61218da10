#include "monitor/observer/sampler.h"

#include <algorithm>
#include <ctime>

#include "base/core/statistics.h"
#include "serving/server/shell_words.h"

namespace stepscope::observer {
namespace {

// The delay between reads of the threads is this many times their cost, so they take 0.2% of a core however many there
// are.
constexpr int kThreadDelayFactor = 500;
// These rows go into an incident's evidence, and let the history survive a full disk for five minutes.
constexpr std::size_t kMaxRows = 300;

Nanos ThreadCpuTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

history::Row MeasureRow(const State& state, Nanos length, Nanos now) {
  using enum history::Figure;
  const vitals::Vitals vitals = vitals::Measure(state.store, state.store.Last(length, now));
  history::Row row = history::MakeRow(now / kSecond, vitals);
  auto& figures = row.figures;
  // SGLang's gauge lags after a prefill, which would hide a request limit from `triage`.
  figures[kRunning] = std::max(vitals.running, vitals.busiest_running);
  if (const std::vector<double> shares = BusyShares(state, now); !shares.empty()) figures[kGpuBusy] = Mean(shares);
  figures[kGpuMemory] = MaxOverGpus(state, "gpu_memory_used_bytes", true);
  if (const auto wait = WorstCpuWait(state, state.store.Last(5 * kSecond, now))) figures[kCpuWait] = wait->share;
  for (const auto& [figure, name] :
       {std::pair(kCpuCores, "process_cpu_usage_percent"), {kHostCpu, "host_cpu_usage_percent"}}) {
    for (const metrics::Series* series : state.store.Named(name)) {
      if (!series->stale) figures[figure] = figures[figure].value_or(0) + series->latest.values[0] / 100;
    }
  }
  return row;
}

}  // namespace

Sampler::Sampler(Setup& setup)
    : state_(setup.state),
      folder_(setup.folder.get()),
      processes_(state_.engine.pid,
                 [&setup](const auto& words) { return server::ShellLine(setup.redactor.CommandLine(words)); }),
      cgroup_(state_.engine.pid),
      gpu_({setup.options.catalogs.begin(), setup.options.catalogs.end()}) {}

void Sampler::ReadSystem(Nanos now) {
  const sensors::Report processes = processes_.Read(now);
  const sensors::Report host = host_.Read();
  std::optional<sensors::Report> threads;
  if (now >= next_threads_ns_) {
    const Nanos before = ThreadCpuTime();
    threads = processes_.ReadThreads();
    next_threads_ns_ = now + kThreadDelayFactor * (ThreadCpuTime() - before);
  }

  const std::lock_guard lock(state_.mutex);
  if (state_.end_ns != 0) return;
  state_.AddReport("host", metrics::Origin::kHost, host, now);
  if (processes.samples.empty() && state_.sources.contains("processes")) return;  // The engine is just exiting.
  state_.pids = processes_.pids();
  state_.AddReport("processes", metrics::Origin::kProcesses, processes, now);
  if (threads) state_.AddReport("threads", metrics::Origin::kThreads, *threads, now);
}

void Sampler::ReadSnapshots(Nanos now) {
  constexpr std::size_t kMaxDead = 64;
  const std::vector<snapshot::Reading> readings = folder_->Read();
  gpu_.Import(readings, state_, now);
  std::vector<const snapshot::Snapshot*> dead;
  for (const snapshot::Reading& reading : readings) {
    if (!reading.alive) dead.push_back(reading.snapshot.get());
  }
  std::ranges::sort(dead, std::greater(), &snapshot::Snapshot::updated_ns);
  for (std::size_t i = 0; i < dead.size(); ++i) {
    if (i >= kMaxDead || now - dead[i]->updated_ns > metrics::Store::kExpiry) folder_->Forget(dead[i]->process);
  }
}

void Sampler::Tick(Nanos now) {
  if (folder_) ReadSnapshots(now);
  const sensors::Report cgroup = cgroup_.Read();

  const std::lock_guard lock(state_.mutex);
  state_.AddReport("cgroup", metrics::Origin::kCgroup, cgroup, now);
  state_.console.Tick(now);
  metrics::Samples samples;
  for (const auto& [error_class, name] : kNamesOf<console::ErrorClass>) {
    const auto count = static_cast<double>(state_.console.ErrorCount(error_class));
    samples.push_back(metrics::Counter("workload_errors", {{"class", std::string(name)}}, count));
  }
  state_.findings = rules_.Run(state_, now);
  std::map<metrics::Tags, double> counts;
  for (const Finding& finding : state_.findings)
    ++counts[{{"code", std::string(AlarmCode(finding))}, {"severity", std::string(EnumName(finding.severity))}}];
  for (const auto& [tags, count] : counts) samples.push_back(metrics::Gauge("stepscope_findings", tags, count));
  incidents_.Update(state_, now);
  incidents_.AddSamples(state_, samples);
  if (now / kSecond != last_row_ns_ / kSecond && state_.end_ns == 0) {
    state_.rows.push_back(MeasureRow(state_, last_row_ns_ == 0 ? kSecond : now - last_row_ns_, now));
    if (state_.rows.size() > kMaxRows) state_.rows.pop_front();
    last_row_ns_ = now;
  }
  state_.store.Update(metrics::Origin::kConsole, samples, now);
  state_.store.DropStale(metrics::Origin::kConsole);
  state_.store.Tick(now);
}

}  // namespace stepscope::observer
