#pragma once

#include <array>
#include <vector>

#include "diagnosis/rules/stretch.h"
#include "diagnosis/vitals/series.h"

namespace stepscope::rules {

// Compares decode steps with the fastest that the server has sustained before.
//
// A step's time depends on its batch and context, and neither makes it faster by growing. So a step is compared with
// earlier ones that had at least its context, and from one to two times its batch. A context of up to twice the length
// may at most take proportionally longer. Both sides of the comparison are the least favourable of three samples in a
// row, so that one odd sample neither sets a baseline nor raises an alarm.
class SlowdownTracker {
 public:
  // Steps in one cell of the grid can differ by 30% through their batch and context alone.
  static constexpr double kSlowRatio = 1.4;

  // The context may be in any unit, as long as it is always the same.
  void Add(const vitals::DecodeSteps& steps, StepTotals& totals);

 private:
  struct Point {
    int batch_cell = 0, context_cell = 0;
    Nanos step = 0, earlier = 0;
  };

  void LowerBaseline(int batch_cell, int context_cell, Nanos step);

  std::vector<Nanos> fastest_;   // By batch and context. 0 is not known.
  std::array<Point, 3> recent_;  // Newest first.
};

}  // namespace stepscope::rules
