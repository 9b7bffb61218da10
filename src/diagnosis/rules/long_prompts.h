// What makes a prompt long, for the rule about a log's prefill passes and for the one about single requests.
#pragma once

#include "diagnosis/deployment/server.h"

namespace stepscope::rules {

inline constexpr double kMinLongPrompt = 512, kTimesTypicalPrompt = 4;

// `typical` is a geometric mean, which long prompts barely move. Cached tokens count in neither length.
inline bool IsUnusualPrompt(double tokens, double typical) {
  return tokens >= kMinLongPrompt && tokens >= kTimesTypicalPrompt * typical;
}

inline bool FillsChunk(double tokens, const deployment::Limits& limits) {
  return tokens >= kMinLongPrompt && limits.prefill_tokens > 0 &&
         tokens >= 0.95 * static_cast<double>(*limits.prefill_tokens);
}

}  // namespace stepscope::rules
