#pragma once

#include <string_view>

#include "diagnosis/servers/analysis.h"

namespace stepscope::servers {

inline constexpr std::string_view kEvictionNote = "eviction_not_visible";
// A log's reader adds these.
inline constexpr std::string_view kEndsWithoutProgressNote = "ends_without_progress",
                                  kVerySlowStepsNote = "very_slow_steps", kDeferredNote = "deferred_requests",
                                  kUnevenRanksNote = "uneven_ranks";

inline bool HitRateFell(const rules::Stretch& stretch) {
  return stretch.hit_rate_drop.mean() >= 0.1 && stretch.hit_rate_drop.max() >= 0.25;
}

// Adds the notes that say what the evidence cannot show, and what came close to being a finding. Call it once the
// analysis has its findings.
void AddNotes(const rules::Events& bursts, Analysis& analysis);

// Some notes are doubts about a server without findings, or change what a finding should advise. This works them into
// the summary and the findings.
void ApplyNotes(Analysis& analysis);

}  // namespace stepscope::servers
