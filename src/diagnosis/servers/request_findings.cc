#include "diagnosis/servers/request_findings.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <utility>

namespace stepscope::servers {
namespace {

using findings::Finding, findings::Kind;

bool ExplainsAQueue(const Finding& finding) {
  return finding.kind == Kind::kRequestLimit || finding.kind == Kind::kKvCapacity ||
         finding.kind == Kind::kCacheEviction || finding.kind == Kind::kOverload;
}

// Returns the finding of the log or metrics that is about the same cause. Those see the scheduler's state, which the
// requests only let us estimate, so they may know a better name for a wait.
std::vector<Finding>::iterator FindSameCause(const Finding& of_requests, std::vector<Finding>& known) {
  const auto same = std::ranges::find(known, of_requests.kind, &Finding::kind);
  if (same != known.end()) return same;
  if (of_requests.kind == Kind::kKvCapacity) return std::ranges::find(known, Kind::kCacheEviction, &Finding::kind);
  const bool is_by_exclusion = of_requests.kind == Kind::kQueueing || of_requests.kind == Kind::kOverload;
  return is_by_exclusion ? std::ranges::find_if(known, ExplainsAQueue) : known.end();
}

// Single requests show long prompts, eviction and preemption directly. For the other causes, the log has better
// figures.
Finding Combine(Finding of_requests, Finding logged) {
  const bool shows_more = of_requests.kind == Kind::kLongPrefill || of_requests.kind == Kind::kCacheEviction ||
                          (of_requests.subject == findings::kPreemptionSubject && logged.subject.empty());
  if (shows_more && of_requests.kind == logged.kind) {
    if (logged.since_ns != 0) of_requests.since_ns = logged.since_ns;
    of_requests.duration = logged.duration;
    return of_requests;
  }
  logged.requests = of_requests.requests;
  logged.ttft_bound = of_requests.ttft_bound;
  logged.gap_bound = of_requests.gap_bound;
  logged.rows = std::move(of_requests.rows);
  if (!logged.rows.empty()) logged.evidence += fmt::format(" The count of requests is from {}.", logged.rows.front());
  return logged;
}

void AddFindingsOfRun(const latency::Analysis& run, const std::string& name, std::vector<Finding>& found) {
  for (const Finding& finding : run.findings) {
    if (std::ranges::count(found, finding.kind, &Finding::kind) > 0) continue;
    found.push_back(finding);
    if (name.empty()) continue;
    found.back().rows = {name};
    found.back().evidence += fmt::format(" These figures are from {}.", name);
  }
}

}  // namespace

std::vector<Finding> AnalyseRequests(Analysis& analysis) {
  Evidence& evidence = analysis.evidence;
  // The report of a profile is about its steps.
  if (evidence.profiled && evidence.requests_profiled) evidence.requests = {};
  analysis.requests = latency::Analyse(evidence.requests, evidence.server);
  if (evidence.requests_profiled) {
    analysis.requests.findings.clear();
    analysis.requests.verdict.clear();
    return {};
  }
  std::ranges::copy(analysis.requests.notes, std::back_inserter(analysis.notes));

  std::vector<Finding> found;
  AddFindingsOfRun(analysis.requests, evidence.runs.empty() ? "" : evidence.runs[evidence.shown_run].name, found);
  for (const RequestRun& run : evidence.runs) {
    const bool is_shown = analysis.runs.size() == evidence.shown_run;
    analysis.runs.push_back(is_shown ? analysis.requests : latency::Analyse(run.table, evidence.server));
  }
  for (std::size_t i = evidence.runs.size(); i-- > 0;) AddFindingsOfRun(analysis.runs[i], evidence.runs[i].name, found);
  if (std::ranges::any_of(found, ExplainsAQueue))
    std::erase_if(found, [](const Finding& finding) { return finding.kind == Kind::kQueueing; });
  // A request's times count from the epoch, and a log seldom gives its zone.
  for (Finding& finding : found) finding.since_ns = evidence.clock == Clock::kAbsolute ? finding.since_ns : 0;
  return found;
}

void MergeRequestFindings(std::vector<Finding> of_requests, Analysis& analysis) {
  if (of_requests.empty()) return;
  std::vector<Finding>& known = analysis.findings;
  // A queue for the other side of a disaggregated pair has a subject, and is no unexplained wait.
  if (std::ranges::any_of(of_requests, ExplainsAQueue))
    std::erase_if(known, [](const Finding& each) { return each.kind == Kind::kQueueing && each.subject.empty(); });
  // The requests put an unexplained wait before another cause only if that cause cannot be the explanation.
  const bool is_ranked = of_requests.size() > 1 && of_requests.front().kind == Kind::kQueueing;
  std::vector<Finding> merged;
  for (Finding& finding : of_requests) {
    if (const auto same = FindSameCause(finding, known); same != known.end()) {
      finding = Combine(std::move(finding), std::move(*same));
      known.erase(same);
    }
    if (std::ranges::count(merged, finding.kind, &Finding::kind) == 0) merged.push_back(std::move(finding));
  }
  std::ranges::move(known, std::back_inserter(merged));
  std::ranges::stable_sort(merged, {}, [&](const Finding& finding) {
    return std::pair(finding.severity != findings::Severity::kError, finding.kind == Kind::kQueueing && !is_ranked);
  });
  known = std::move(merged);
}

}  // namespace stepscope::servers
