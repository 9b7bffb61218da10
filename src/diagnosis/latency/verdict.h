#pragma once

#include "diagnosis/latency/analysis.h"
#include "diagnosis/latency/splitter.h"

namespace stepscope::latency {

// Picks the slow and the typical requests, and sets the analysis's verdict, `slow_count`, `slow` and `typical`. The
// analysis must already have its findings.
void CompareSlowWithTypical(const Splitter& splitter, Analysis& analysis);

}  // namespace stepscope::latency
