// Sets what the findings about the slow requests predicted for each change beside what its launches measured.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "base/render/columns.h"
#include "serving/tune/result.h"

namespace stepscope::tune {

inline constexpr const char* kPredictionsNote =
    "\"At best\" is the figure without the waits that the finding is about. It is an upper bound on the gain, because "
    "a change also has a cost. \"Before\" comes from one launch, and \"Measured\" is the mean of the trial's launches "
    "at the same load, so both include noise.";

// One figure of one trial. A trial without a prediction has one row, for TTFT, with no `at_best`.
struct PredictedFigure {
  const Trial* trial = nullptr;
  std::string_view field, title;  // The field is one of `requests` in the result of `bench`.
  bench::Point load;
  std::optional<Nanos> before, at_best, measured;
};

// Returns the rows of the launched trials whose last change was made against one of the server's limits.
std::vector<PredictedFigure> PredictedFigures(const Result& result);
extern const render::Columns<PredictedFigure> kPredictionColumns;

// Returns the gain in the objective that a finding predicts for the trial's last change, if it predicts one.
std::optional<double> PredictedGain(const Trial& trial, const Result& result);

}  // namespace stepscope::tune
