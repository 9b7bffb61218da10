// The tables in the report of a search. Each gives its JSON, its text and Markdown, and its columns on the page.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/render/columns.h"
#include "serving/tune/result.h"

namespace stepscope::tune {

// One figure's mean over the confirming launches of the baseline and of the winner.
struct ConfirmedFigure {
  std::string field, title, unit;
  double before = 0, after = 0;
};

// A Trial must be an element of the Result's `trials`, because its position is its number.
extern const render::Columns<Trial, Result> kTrialColumns, kReasonColumns;
extern const render::Columns<ConfirmedFigure> kConfirmedColumns;
extern const render::Columns<NotTried> kNotTriedColumns;

// Returns the mean of the objective's value, or nothing if there are no runs.
std::optional<double> MeanValue(const std::vector<const Measurement*>& runs);
// Returns no rows unless the search has a winner.
std::vector<ConfirmedFigure> ConfirmedFigures(const Result& result);

}  // namespace stepscope::tune
