#pragma once

#include <cstdint>
#include <optional>

#include "base/core/units.h"
#include "diagnosis/rules/stretch.h"
#include "diagnosis/servers/analysis.h"

namespace stepscope::sections {

// The figures that a report gives for a stretch of a server's time. One that is not known is empty.
struct StretchFigures {
  std::optional<Nanos> busy;
  // The means are over the time with requests.
  std::optional<double> running, waiting, kv_usage;
  std::optional<std::int64_t> peak_running, peak_waiting;
  std::optional<double> peak_kv_usage, hit_rate, accept_length;
  std::optional<std::int64_t> computed_tokens, cached_tokens, output_tokens, preemptions;
  std::optional<double> output_rate;                                       // Tokens for each second with requests.
  std::optional<std::int64_t> requests;                                    // Those whose TTFT was counted.
  std::optional<Nanos> step, first_token, queue, prefill, between_tokens;  // These are means.
  std::optional<Nanos> first_token_rest;  // The part of `first_token` that is neither `queue` nor `prefill`.
};

// If the samples' times are made up, pass false for `timed`, which leaves out every figure that depends on them.
StretchFigures FiguresOf(const rules::Stretch& stretch, bool timed);
StretchFigures TotalFigures(const servers::Analysis& analysis);

}  // namespace stepscope::sections
