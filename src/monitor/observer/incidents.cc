#include "monitor/observer/findings.h"

#include <algorithm>

#include "base/os/clock.h"

namespace stepscope::observer {
namespace {

constexpr std::size_t kMaxIncidents = 100;
constexpr Nanos kMaxWaitForEvidence = 2 * kSecond;

// Returns how soon a finding must return to continue its incident. A limit can be reached with every burst of load, so
// from its third incident in a day this time doubles, and its incidents do not crowd out those of faults.
Nanos SameIncidentWithin(const Finding& finding, const State& state, Nanos now) {
  constexpr Nanos kUsual = 60 * kSecond, kLongest = 3600 * kSecond, kDay = 24 * kLongest;
  if (finding.kind == Kind::kStalled) return 0;
  if (!rules::IsRoutineLimit(finding.kind)) return kUsual;
  const auto today = std::ranges::count_if(
      state.incidents, [&](const Incident& each) { return each.Matches(finding) && now - each.opened_ns < kDay; });
  return std::min(kUsual << std::clamp<std::ptrdiff_t>(today - 2, 0, 6), kLongest);
}

}  // namespace

void IncidentLog::Update(State& state, Nanos now) {
  for (const Finding& finding : state.findings) {
    const auto known = std::find_if(state.incidents.rbegin(), state.incidents.rend(),
                                    [&](const Incident& each) { return each.Matches(finding); });
    const bool goes_on = known != state.incidents.rend() &&
                         (known->end_ns == 0 || now - known->end_ns < SameIncidentWithin(finding, state, now));
    if (goes_on) {
      known->end_ns = 0;
    } else if (finding.severity == Severity::kError || now >= state.captured_until_ns) {
      const std::string code(AlarmCode(finding));
      ++counts_[code];
      state.incidents.push_back({{.number = ++opened_,
                                  .code = code,
                                  .severity = std::string(EnumName(finding.severity)),
                                  .title = finding.title,
                                  .evidence = finding.evidence,
                                  .action = finding.action,
                                  .start_ns = finding.since_ns},
                                 finding.kind,
                                 finding.subject,
                                 now});
    }
  }
  for (Incident& incident : state.incidents) {
    const bool holds = state.end_ns == 0 &&
                       std::ranges::any_of(state.findings, [&](const Finding& each) { return incident.Matches(each); });
    if (incident.end_ns == 0 && !holds) incident.end_ns = state.LatestTime(now);
    incident.shown |= now - incident.opened_ns > kMaxWaitForEvidence;
  }
  const auto ended = std::ranges::find_if(state.incidents, [](const Incident& each) { return each.end_ns != 0; });
  if (state.incidents.size() > kMaxIncidents && ended != state.incidents.end()) state.incidents.erase(ended);
}

void IncidentLog::AddSamples(const State& state, metrics::Samples& out) const {
  std::map<std::string, double> counts = counts_;
  counts.emplace("stalled", 0);  // An alert can then see the first stall as an increase.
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

}  // namespace stepscope::observer
