#include "monitor/observer/incidents.h"

#include <algorithm>

#include "base/core/statistics.h"
#include "base/os/clock.h"
#include "monitor/observer/findings.h"
#include "monitor/observer/vitals.h"

namespace stepscope::observer {
namespace {

constexpr std::size_t kMostIncidents = 100;
// A condition that comes back so soon is the same incident. Each stall is one of its own.
constexpr Nanos kSameIncidentWithin = 60 * kSecond;
constexpr Nanos kLongestWaitForEvidence = 2 * kSecond;

bool IsOf(const Incident& incident, const Finding& finding) {
  return incident.code == finding.code && incident.subject == finding.subject;
}

}  // namespace

void IncidentLog::Update(State& state, Nanos now) {
  for (const Finding& finding : state.findings) {
    const auto known = std::find_if(state.incidents.rbegin(), state.incidents.rend(),
                                    [&](const Incident& each) { return IsOf(each, finding); });
    const bool goes_on =
        known != state.incidents.rend() &&
        (known->end_ns == 0 || (finding.code != "stalled" && now - known->end_ns < kSameIncidentWithin));
    if (goes_on) {
      known->end_ns = 0;
    } else if (finding.severity == Severity::kError || now >= state.captured_until_ns) {
      ++counts_[finding.code];
      state.incidents.push_back({{.number = ++opened_,
                                  .code = finding.code,
                                  .severity = std::string(EnumName(finding.severity)),
                                  .title = finding.title,
                                  .evidence = finding.evidence,
                                  .action = finding.action,
                                  .start_ns = finding.since_ns},
                                 finding.subject,
                                 now});
    }
  }
  for (Incident& incident : state.incidents) {
    const bool holds = state.end_ns == 0 &&
                       std::ranges::any_of(state.findings, [&](const Finding& each) { return IsOf(incident, each); });
    if (incident.end_ns == 0 && !holds) incident.end_ns = state.Present(now);
    incident.shown |= now - incident.opened_ns > kLongestWaitForEvidence;
  }
  const auto ended = std::ranges::find_if(state.incidents, [](const Incident& each) { return each.end_ns != 0; });
  if (state.incidents.size() > kMostIncidents && ended != state.incidents.end()) state.incidents.erase(ended);
}

void IncidentLog::AddSamples(const State& state, metrics::Samples& out) const {
  std::map<std::string, double> counts = counts_;
  counts.emplace("stalled", 0);  // So that an alert sees the first one as an increase.
  const Nanos step = os::ClockStep(metrics::Now());
  for (const auto& [code, count] : counts) {
    const metrics::Tags tags = {{"code", code}};
    out.push_back(metrics::Counter("stepscope_incidents", tags, count));
    const auto last = std::ranges::find(state.incidents.rbegin(), state.incidents.rend(), code, &Incident::code);
    if (last == state.incidents.rend()) continue;
    out.push_back(metrics::Gauge("stepscope_incident_start_seconds", tags, Share(last->start_ns + step, kSecond)));
    if (last->end_ns != 0)
      out.push_back(metrics::Gauge("stepscope_incident_end_seconds", tags, Share(last->end_ns + step, kSecond)));
  }
}

bool IsPending(const State& state, const Finding& finding) {
  return finding.code == "stalled" &&
         std::ranges::any_of(state.incidents, [&](const Incident& each) { return IsOf(each, finding) && !each.shown; });
}

history::Row MeasureRow(const State& state, Nanos length, Nanos now) {
  using enum history::Figure;
  const metrics::Window window = state.store.Last(length, now);
  const Vitals vitals = MeasureVitals(state.store, window);
  history::Row row{now / kSecond};
  auto& figures = row.figures;
  figures[kOutputTokens] = vitals.output_tokens_per_second;
  figures[kInputTokens] = vitals.input_tokens_per_second;
  figures[kRequests] = vitals.requests_per_second;
  figures[kTtftMedian] = vitals.first_token.median;
  figures[kTtftTail] = vitals.first_token.tail;
  figures[kItlMedian] = vitals.between_tokens.median;
  figures[kItlTail] = vitals.between_tokens.tail;
  figures[kRunning] = vitals.running;
  figures[kWaiting] = vitals.waiting;
  figures[kKvCacheUsage] = vitals.kv_cache_usage;
  figures[kPreemptions] = vitals.preemptions_per_second;
  if (const std::vector<double> shares = BusyShares(state, now); !shares.empty()) figures[kGpuBusy] = Mean(shares);
  figures[kGpuMemory] = GpuMemoryUsed(state);
  if (const std::optional<CpuWait> wait = WorstCpuWait(state, state.store.Last(5 * kSecond, now)))
    figures[kCpuWait] = wait->share;
  for (const auto& [figure, name] :
       {std::pair(kCpuCores, "process_cpu_usage_percent"), {kHostCpu, "host_cpu_usage_percent"}}) {
    for (const metrics::Series* series : state.store.Named(name)) {
      if (!series->stale) figures[figure] = figures[figure].value_or(0) + series->latest.values[0] / 100;
    }
  }
  return row;
}

}  // namespace stepscope::observer
