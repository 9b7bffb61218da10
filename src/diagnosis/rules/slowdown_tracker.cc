#include "diagnosis/rules/slowdown_tracker.h"

#include <algorithm>
#include <cmath>

#include "diagnosis/rules/step_table.h"

namespace stepscope::rules {
namespace {

constexpr int kCellsPerDoubling = 8, kBatchCells = 14 * kCellsPerDoubling,
              kContextCells = 24 * kContextCellsPerDoubling;

}  // namespace

void SlowdownTracker::Add(const vitals::DecodeSteps& steps, StepTotals& totals) {
  if (fastest_.empty()) fastest_.resize(static_cast<std::size_t>(kBatchCells) * kContextCells);
  const int batch = std::min(LogCell(static_cast<double>(steps.batch), kCellsPerDoubling), kBatchCells - 1);
  const int context = std::min(LogCell(steps.context, kContextCellsPerDoubling), kContextCells - 1);
  const Nanos earlier = fastest_[batch * kContextCells + context];
  recent_ = {Point{batch, context, steps.step, earlier}, recent_[0], recent_[1]};
  const auto ratio = [](const Point& point) { return Share(point.step, point.earlier); };
  if (earlier > 0) {
    ++totals.compared;
    if (ratio(recent_[0]) >= kSlowRatio) {
      ++totals.slow;
      const Point& least = *std::ranges::min_element(recent_, {}, ratio);
      const bool is_worst = ratio(least) >= kSlowRatio && ratio(least) > totals.worst.ratio();
      if (is_worst) totals.worst = {steps.batch, Scaled(earlier, ratio(least)), earlier};
    }
  }
  if (recent_.back().step == 0) return;
  LowerBaseline(std::ranges::min(recent_, {}, &Point::batch_cell).batch_cell,
                std::ranges::min(recent_, {}, &Point::context_cell).context_cell,
                std::ranges::max(recent_, {}, &Point::step).step);
}

void SlowdownTracker::LowerBaseline(int batch_cell, int context_cell, Nanos step) {
  if (const Nanos known = fastest_[batch_cell * kContextCells + context_cell]; known != 0 && known <= step) return;
  for (int batch = std::max(0, batch_cell - kCellsPerDoubling); batch <= batch_cell; ++batch) {
    // In each row, the baseline never falls as the context grows, so the first cell that is low enough ends the row.
    for (int context = context_cell; context >= 0; --context) {
      Nanos& fastest = fastest_[batch * kContextCells + context];
      if (fastest != 0 && fastest <= step) break;
      fastest = step;
    }
    for (int more = 1; more <= kContextCellsPerDoubling && context_cell + more < kContextCells; ++more) {
      Nanos& fastest = fastest_[batch * kContextCells + context_cell + more];
      const Nanos bound = Scaled(step, std::exp2(Share(more, kContextCellsPerDoubling)));
      if (fastest == 0 || bound < fastest) fastest = bound;
    }
  }
}

}  // namespace stepscope::rules
