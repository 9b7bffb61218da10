#include "monitor/observer/findings.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <utility>

#include "diagnosis/rules/crash.h"
#include "diagnosis/vitals/decode_steps.h"
#include "diagnosis/vitals/server_facts.h"

namespace stepscope::observer {
namespace {

void CheckCrash(const State& state, Nanos now, std::vector<Finding>& out) {
  const std::optional<console::Entry> cause = state.console.RootCause();
  if (!cause || now - cause->last_ns > kFaultShownFor) return;
  if (cause->role == console::ErrorRole::kOrdinary && !state.engine.crashed) return;
  out.push_back(rules::DescribeCrash(*cause));
  if (!state.engine.crashed) out.back().title = "The engine reported a fatal error";
}

void CheckCollection(const State& state, Nanos now, std::vector<Finding>& out) {
  const metrics::Window window = state.store.Last(60 * kSecond, now);
  double lost = 0;
  for (const char* name : {"cuda_dropped_records", "rocm_dropped_records"}) {
    for (const metrics::Series* series : state.store.Named(name)) {
      if (metrics::TagValue(series->latest.tags, "cause") != "late") lost += window.Values(*series)[0];
    }
  }
  if (lost > 0) {
    out.push_back(
        {Kind::kRecordsDropped, Severity::kNote, "GPU times are too low because records were dropped",
         fmt::format("{:.0f} were dropped in the last minute. The dropped_records series give the causes.", lost),
         "If this continues, use --cuda-graph-trace graph, which produces far fewer records."});
  }
  for (const GpuProcess& process : state.gpu_processes) {
    if (!process.alive || process.state != snapshot::State::kDisplaced) continue;
    out.push_back({Kind::kCollectionDisplaced, Severity::kWarning, "Another profiler has stopped GPU collection",
                   process.reason, "Capture with `stepscope profile --url`, which borrows CUPTI and gives it back."});
    break;
  }
}

}  // namespace

const deployment::Server& RuleRunner::DescribeServer(const State& state, const engines::Engine* scraped, Nanos now) {
  const bool has_new_metrics = scraped != nullptr && sample_.vitals.engine == nullptr;
  if (described_revision_ == state.describer.revision() && !has_new_metrics && now - described_ns_ < 60 * kSecond)
    return server_;
  server_ = state.describer.Describe();
  vitals::AddServerFacts(state.store, server_);
  described_revision_ = state.describer.revision();
  described_ns_ = now;
  return server_;
}

void RuleRunner::CheckServer(State& state, const vitals::Vitals& vitals, Nanos now) {
  // Scrapes can be further apart than these calls. Between two of them the counters stand still, which must not be
  // taken for a server that does. A sample without a scrape only lets old findings expire.
  constexpr Nanos kLongestSample = 20 * kSecond;
  const bool was_scraped = state.scrape_start_ns != std::exchange(scrape_ns_, state.scrape_start_ns);
  if (!was_scraped && now - sample_.time_ns < kLongestSample) return;
  const Nanos interval = std::max(kSecond, now - sample_.time_ns);
  vitals::Sample sample{
      .time_ns = was_scraped ? std::max(scrape_ns_, sample_.time_ns + 1) : now,
      .vitals = was_scraped ? vitals : vitals::Vitals(),
      .starting = state.engine.state == EngineState::kStarting,
      .requests_held = !state.GaugesShowLoad(),
      .disturbed = state.AlertsSuppressed(now, interval) || state.stalls.LongestWait() >= state.stalls.threshold()};
  const deployment::Server& server = DescribeServer(state, vitals.engine, now);
  state.host_pauses.MoveTo(sample);
  vitals::InferDecodeSteps(sample_, server.limits, sample);
  server_findings_ = server_rules_.Check(sample, server);
  sample_ = sample;
}

std::vector<Finding> RuleRunner::Run(State& state, Nanos now) {
  const vitals::Vitals vitals =
      vitals::Measure(state.store, state.store.Last(now - std::exchange(previous_ns_, now), now));
  std::vector<Finding> found;
  CheckCrash(state, now, found);
  if (state.end_ns == 0) std::ranges::move(state.stalls.Findings(), std::back_inserter(found));
  if (state.engine.state == EngineState::kDown) {
    found.push_back({Kind::kEngineDown, Severity::kError, "The engine has stopped answering its health check",
                     state.engine.down_reason,
                     "Read the errors. If there are none, a rank may have hung, and the stacks in the incident's "
                     "evidence show where."});
  }
  CheckServer(state, vitals, now);
  found.insert(found.end(), server_findings_.begin(), server_findings_.end());
  CheckCollection(state, now, found);
  CheckHardware(state, vitals, now, found);
  CheckRanks(state, now, found);
  // Latency and a growing queue are symptoms, so they follow the findings that may explain them.
  std::ranges::stable_partition(
      found, [](const Finding& each) { return each.kind != Kind::kQueueGrowing && each.kind != Kind::kLatencyHigh; });
  found = tracker_.Update(std::move(found), now);
  // An engine that is shutting down closes its port, drops its requests and reports its workers' deaths. None of that
  // is a new problem.
  const auto is_new = [&](const Finding& finding) {
    return std::ranges::none_of(
        state.findings, [&](const Finding& old) { return old.kind == finding.kind && old.subject == finding.subject; });
  };
  if (state.LatestTime(now) < state.stopping_until_ns) std::erase_if(found, is_new);
  return found;
}

}  // namespace stepscope::observer
