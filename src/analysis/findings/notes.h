#pragma once

#include "analysis/findings/run_analysis.h"

namespace stepscope::findings {

// Says what the trace leaves unknown, and which capture would supply it.
void AddNotes(RunAnalysis& run, std::size_t trace);

// "Capture with Python stacks on: …", for a section that needs them.
std::string HowToGetStacks(const RankAnalysis& rank);

}  // namespace stepscope::findings
