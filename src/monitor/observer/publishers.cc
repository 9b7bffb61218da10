#include "monitor/observer/publishers.h"

#include "base/core/error.h"
#include "base/core/text.h"
#include "base/os/clock.h"
#include "monitor/otlp/payload.h"

namespace stepscope::observer {

void HistoryPublisher::Write(Progress& progress) {
  State& state = setup_.state;
  std::unique_lock lock(state.mutex);
  const std::vector<history::Row> rows(state.rows.begin(), state.rows.end());
  const std::vector<history::Incident> incidents(state.incidents.begin(), state.incidents.end());
  const Nanos now = metrics::Now();
  const std::optional<int> exit = state.engine.wait_status;
  const history::RunRecorder::Update update{state.LatestTime(now), os::ClockStep(now),
                                            exit ? os::DescribeExit(*exit) : "", rows, incidents};
  lock.unlock();
  SourceStatus status;
  try {
    recorder_.Write(update);
    if (!recorder_.repair().empty()) status = {SourceState::kPartial, recorder_.repair()};
  } catch (const Error& error) {
    status = {SourceState::kMissing, std::string("no history is being recorded: ") + error.what()};
  }
  if (!status.reason.empty() && warned_.insert(status.reason).second) progress.Warn(status.reason);
  setup_.SetSource("history", status);
}

Nanos PushToCollector(Setup& setup, std::chrono::milliseconds timeout) {
  State& state = setup.state;
  otlp::Exporter& exporter = *setup.exporter;
  std::unique_lock lock(state.mutex);
  exporter.QueueErrors(state.console.Entries());
  for (const Incident& incident : state.incidents) {
    if (incident.shown) exporter.QueueIncident(incident);
  }
  if (state.store.series().empty() || exporter.MustWait()) return 0;
  std::string payload = otlp::EncodeMetrics(state.store, exporter.resource(), state.start_ns);
  lock.unlock();
  const otlp::Exporter::Outcome outcome = exporter.Push(std::move(payload), timeout);
  std::vector<std::string> problems = {outcome.problem, outcome.rejection};
  if (exporter.dropped_records() > 0)
    problems.push_back(FormatCount(exporter.dropped_records(), "error") + " never reached the collector");
  std::erase(problems, "");
  setup.SetSource("otlp", {!outcome.problem.empty() ? SourceState::kMissing
                           : problems.empty()       ? SourceState::kOk
                                                    : SourceState::kPartial,
                           Join(problems, "; ")});
  return exporter.PauseAfter(outcome, setup.otlp_interval_ns);
}

}  // namespace stepscope::observer
