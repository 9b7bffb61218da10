#include "monitor/observer/sampler.h"

#include <algorithm>
#include <ctime>

namespace stepscope::observer {
namespace {

// Reading threads takes 0.2% of a core, however many there are.
constexpr int kRestForEachThreadRead = 500;
// For an incident's evidence, and to outlast a full disk for a while.
constexpr std::size_t kMostRows = 300;

Nanos ThreadCpuTime() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * kSecond + time.tv_nsec;
}

}  // namespace

Sampler::Sampler(State& state, sensors::ProcessSensor::DescribeCommand describe, snapshot::Folder* folder,
                 std::vector<std::filesystem::path> catalogs)
    : state_(state),
      folder_(folder),
      processes_(state.engine.pid, std::move(describe)),
      cgroup_(state.engine.pid),
      gpu_(std::move(catalogs)) {}

void Sampler::ReadSystem(Nanos now) {
  const sensors::Report processes = processes_.Read(now);
  const sensors::Report host = host_.Read();
  std::optional<sensors::Report> threads;
  if (now >= next_threads_ns_) {
    const Nanos before = ThreadCpuTime();
    threads = processes_.ReadThreads();
    next_threads_ns_ = now + kRestForEachThreadRead * (ThreadCpuTime() - before);
  }

  const std::lock_guard lock(state_.mutex);
  if (state_.end_ns != 0) return;
  state_.Take("host", metrics::Origin::kHost, host, now);
  if (processes.samples.empty() && state_.sources.contains("processes")) return;  // The engine is just exiting.
  state_.pids = processes_.pids();
  state_.Take("processes", metrics::Origin::kProcesses, processes, now);
  if (threads) state_.Take("threads", metrics::Origin::kThreads, *threads, now);
}

void Sampler::ReadSnapshots(Nanos now) {
  constexpr std::size_t kMostDead = 64;
  const std::vector<snapshot::Reading> readings = folder_->Read();
  gpu_.Import(readings, state_, now);
  std::vector<const snapshot::Snapshot*> dead;
  for (const snapshot::Reading& reading : readings) {
    if (!reading.alive) dead.push_back(reading.snapshot.get());
  }
  std::sort(dead.begin(), dead.end(), [](auto* a, auto* b) { return a->updated_ns > b->updated_ns; });
  for (std::size_t i = 0; i < dead.size(); ++i) {
    if (i >= kMostDead || now - dead[i]->updated_ns > metrics::Store::kExpiry) folder_->Forget(dead[i]->process);
  }
}

void Sampler::Tick(Nanos now) {
  if (folder_) ReadSnapshots(now);
  const sensors::Report cgroup = cgroup_.Read();

  const std::lock_guard lock(state_.mutex);
  state_.Take("cgroup", metrics::Origin::kCgroup, cgroup, now);
  state_.console.Tick(now);
  metrics::Samples errors;
  for (const auto& [error_class, name] : kNamesOf<console::ErrorClass>) {
    const auto count = static_cast<double>(state_.console.ErrorCount(error_class));
    errors.push_back(metrics::Counter("workload_errors", {{"class", std::string(name)}}, count));
  }
  state_.findings = findings_.Review(state_, now);
  std::map<metrics::Tags, double> findings;
  for (const Finding& finding : state_.findings)
    ++findings[{{"code", finding.code}, {"severity", std::string(EnumName(finding.severity))}}];
  for (const auto& [tags, count] : findings) errors.push_back(metrics::Gauge("stepscope_findings", tags, count));
  incidents_.Update(state_, now);
  incidents_.AddSamples(state_, errors);
  if (now / kSecond != last_row_ns_ / kSecond && state_.end_ns == 0) {
    state_.rows.push_back(MeasureRow(state_, last_row_ns_ == 0 ? kSecond : now - last_row_ns_, now));
    if (state_.rows.size() > kMostRows) state_.rows.pop_front();
    last_row_ns_ = now;
  }
  state_.store.Update(metrics::Origin::kConsole, errors, now);
  state_.store.DropStale(metrics::Origin::kConsole);
  state_.store.Tick(now);
}

}  // namespace stepscope::observer
