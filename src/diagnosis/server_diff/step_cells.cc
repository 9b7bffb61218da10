#include "diagnosis/server_diff/step_cells.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "base/core/statistics.h"

namespace stepscope::server_diff {
namespace {

using CellsOfSide = std::map<rules::StepTable::Key, CellSteps>;

// Returns whether most samples have a context.
bool GivesContexts(const Repeats& runs) {
  std::int64_t balance = 0;
  for (const servers::Analysis* run : runs) {
    for (const auto& [key, cell] : run->evidence.timeline.steps().cells())
      balance += cell.context_sum > 0 ? cell.samples : -cell.samples;
  }
  return balance >= 0;
}

CellsOfSide CollectCells(const Repeats& runs, bool by_context) {
  CellsOfSide cells;
  for (std::size_t run = 0; run < runs.size(); ++run) {
    std::map<rules::StepTable::Key, std::vector<double>> times_of_run;
    for (const auto& [own_key, cell] : runs[run]->evidence.timeline.steps().cells()) {
      const rules::StepTable::Key key{own_key.first, by_context ? own_key.second : 0};
      CellSteps& steps = cells[key];
      const auto earlier = static_cast<double>(steps.samples);
      const auto all = static_cast<double>(steps.samples += cell.samples);
      if (by_context) steps.context = (steps.context * earlier + cell.context_sum) / all;
      steps.tokens = (steps.tokens * earlier + cell.token_sum) / all;
      for (auto* times : {&steps.times, &times_of_run[key]})
        times->insert(times->end(), cell.seconds.begin(), cell.seconds.end());
    }
    for (auto& [key, times] : times_of_run) cells[key].run_medians[static_cast<int>(run)] = Median(std::move(times));
  }
  for (auto& [key, steps] : cells) steps.median = Median(steps.times);
  return cells;
}

// Without the KV cache's size, the share of it that each request used still shows how contexts grew.
double GrowthOfCacheUse(const Sides<Repeats>& runs) {
  Sides<double> per_request{};
  for (const int side : {0, 1}) {
    const rules::Stretch& total = runs[side].front()->total;
    if (total.kv_usage.sum() <= 0 || total.running.sum() <= 0) return 0;
    per_request[side] = total.kv_usage.sum() / total.running.sum();
  }
  return per_request[1] / per_request[0] - 1;
}

// Two loads with almost the same context can fall on either side of a cell's edge. Returns the cell after that is next
// to `key` and has no partner of its own, or the end.
CellsOfSide::iterator FindAcrossEdge(const rules::StepTable::Key& key, Sides<CellsOfSide>& cells) {
  constexpr double kSimilarContext = 0.1;
  const double context = cells[0].at(key).context;
  for (const int offset : {-1, 1}) {
    const auto found = cells[1].find({key.first, key.second + offset});
    if (found == cells[1].end() || cells[0].contains(found->first)) continue;
    if (std::abs(found->second.context - context) <= kSimilarContext * context) return found;
  }
  return cells[1].end();
}

}  // namespace

PairedCells PairCells(const Sides<Repeats>& runs) {
  PairedCells paired{.by_context = GivesContexts(runs[0]) && GivesContexts(runs[1])};
  Sides<CellsOfSide> cells{CollectCells(runs[0], paired.by_context), CollectCells(runs[1], paired.by_context)};
  for (const int side : {0, 1}) {
    for (const auto& [key, steps] : cells[side]) paired.samples[key.first][side] += steps.samples;
  }
  const double unmatched_growth = paired.by_context ? 0 : GrowthOfCacheUse(runs);
  for (auto& [key, before] : cells[0]) {
    auto after = cells[1].find(key);
    if (after == cells[1].end()) after = FindAcrossEdge(key, cells);
    if (after == cells[1].end() || before.median <= 0 || after->second.median <= 0) continue;
    const double growth = before.context > 0 ? after->second.context / before.context - 1 : unmatched_growth;
    paired.pairs.push_back({key.first, {std::move(before), std::move(after->second)}, growth});
    cells[1].erase(after);
  }
  return paired;
}

}  // namespace stepscope::server_diff
