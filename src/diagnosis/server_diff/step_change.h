// Estimates how the decode steps in some pairs of cells changed, and how much of that could be noise.
//
// A side's time is the weighted mean of the cells' medians. Both sides have the same weights, so another mix of batch
// sizes and contexts is not a change. One stall can decide the median of a cell with few samples, so such a cell is
// taken to have changed as the median cell did.
//
// Samples that follow each other share their requests and the machine's state, so n of them count as only 2 * sqrt(n)
// independent ones. The interval is widened for the number of estimates that are made, by Bonferroni's method. The
// noise is the largest of:
//   - 1%, or 5% with fewer than ten samples on a side;
//   - the interval that follows from the typical spread of all the server's samples;
//   - the interval of the two medians from these samples' own quantiles, which assumes nothing about their shape;
//   - with several runs, the 95% interval of the difference between the runs' means.
// To that it adds what the loads could explain: the remaining difference in context, since a step grows no faster than
// its context, and a small difference in the accepted drafts, which depend on the prompts.
#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include "base/core/units.h"
#include "diagnosis/results/gate.h"
#include "diagnosis/server_diff/step_cells.h"

namespace stepscope::server_diff {

// With fewer samples than this on either side, a change cannot be distinguished from noise.
inline constexpr std::int64_t kMinSamples = 3;

struct StepChange {
  std::int64_t first_batch = 0, last_batch = 0;
  Sides<std::int64_t> samples{};
  std::optional<double> context;  // The mean tokens for each request, over both sides.
  Sides<Nanos> step{};
  Sides<Nanos> token{};         // The time that a request waits for each token. Without speculation it is the step.
  std::optional<double> noise;  // A share of the time per token before. It is empty with too few samples.
  results::Verdict verdict = results::Verdict::kTooFewSteps;  // On the time per token.

  double step_change() const { return Share(step[1] - step[0], step[0]); }
  double token_change() const { return Share(token[1] - token[0], token[0]); }
};

// How much the samples of one server vary at like load.
struct Spread {
  double deviation = 0;  // A standard deviation, as a share of the step.
  double freedom = 0;    // Its degrees of freedom, which are 0 if it is not known.
};

// `batches` has the pairs of each batch size, in order.
Spread MeasureSpread(std::span<const std::span<const CellPair>> batches);

// `pairs` is not empty. `estimates` is the number of estimates that the caller makes in all.
StepChange EstimateChange(std::span<const CellPair> pairs, const Spread& spread, std::size_t estimates);

}  // namespace stepscope::server_diff
