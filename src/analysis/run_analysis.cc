#include "analysis/run_analysis.h"

#include <fmt/core.h>

#include <algorithm>

#include "analysis/findings.h"
#include "analysis/notes.h"
#include "base/error.h"

namespace stepscope::analysis {
namespace {

constexpr std::size_t kMostFindings = 6;

}  // namespace

RunAnalysis Conclude(inputs::Run<RankAnalysis> run, std::optional<int> rank) {
  RunAnalysis result{std::move(run)};
  const int lowest = result.traces.front().first.rank;
  for (std::size_t i = 0; i < result.traces.size(); ++i) {
    if (result.traces[i].first.rank == rank.value_or(lowest)) result.shown.push_back(i);
  }
  if (result.shown.empty()) {
    throw InputError(fmt::format("there is no trace of rank {}. The lowest is {} and the highest {}.", *rank, lowest,
                                 result.traces.back().first.rank));
  }
  for (const std::size_t trace : result.shown) {
    AddFindings(result, trace);
    AddNotes(result, trace);
  }
  std::stable_sort(result.findings.begin(), result.findings.end(),
                   [](const Finding& a, const Finding& b) { return a.saving > b.saving; });
  result.findings.resize(std::min(result.findings.size(), kMostFindings));
  return result;
}

}  // namespace stepscope::analysis
