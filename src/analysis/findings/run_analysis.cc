#include "analysis/findings/run_analysis.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/findings/findings.h"
#include "analysis/findings/notes.h"
#include "base/core/error.h"

namespace stepscope::findings {
namespace {

constexpr std::size_t kMostFindings = 6;

// What one change would mend in several stages is said once, for the stage in which it costs the recording most.
void FoldRepeats(RunAnalysis& run) {
  const auto cost = [&](const Finding& finding) {
    const auto& steps = run.traces[finding.trace].second.steps.steps;
    return finding.saving *
           std::count_if(steps.begin(), steps.end(), [&](auto& step) { return step.load.stage == finding.stage; });
  };
  std::stable_sort(run.findings.begin(), run.findings.end(), [&](auto& a, auto& b) { return cost(a) > cost(b); });
  std::vector<Finding> kept;
  for (Finding& finding : run.findings) {
    const auto twin = std::find_if(kept.begin(), kept.end(), [&](const Finding& other) {
      return !finding.subject.empty() && other.subject == finding.subject && other.kind == finding.kind &&
             other.stage != finding.stage;
    });
    if (twin == kept.end()) {
      kept.push_back(std::move(finding));
    } else {
      twin->evidence +=
          fmt::format(" In {} steps too: up to {}.", EnumName(*finding.stage), FormatDuration(finding.saving));
    }
  }
  run.findings = std::move(kept);
}

}  // namespace

RunAnalysis Conclude(runs::Run<RankAnalysis> run, std::optional<int> rank) {
  RunAnalysis result{std::move(run)};
  const int lowest = result.traces.front().first.rank;
  for (std::size_t i = 0; i < result.traces.size(); ++i) {
    if (result.traces[i].first.rank == rank.value_or(lowest)) result.shown.push_back(i);
  }
  if (result.shown.empty()) {
    throw InputError(fmt::format("there is no trace of rank {}. The lowest is {} and the highest {}.", *rank, lowest,
                                 result.traces.back().first.rank));
  }
  ranks::Traces digests;
  for (const auto& [identity, analysis] : result.traces) digests.emplace_back(identity, &analysis.digest);
  result.ranks = ranks::Compare(digests, result.missing_ranks);
  for (const std::size_t trace : result.shown) {
    AddFindings(result, trace);
    AddNotes(result, trace);
  }
  FoldRepeats(result);
  std::stable_sort(result.findings.begin(), result.findings.end(),
                   [](const Finding& a, const Finding& b) { return a.saving > b.saving; });
  result.findings.resize(std::min(result.findings.size(), kMostFindings));
  return result;
}

}  // namespace stepscope::findings
