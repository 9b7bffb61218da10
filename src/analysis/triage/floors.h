#pragma once

#include "analysis/triage/run_analysis.h"

namespace stepscope::triage {

// The user's, else the run's own. One that cannot be read is a warning.
std::optional<llm::Config> ChooseConfig(RunAnalysis& run, const Options& options);

// Sets the trace's floor, or the reason why it has none. `load` may be null.
void AddFloor(RunAnalysis& run, std::size_t trace, const std::optional<llm::Config>& config, const Options& options,
              const runs::Unprofiled* load);

}  // namespace stepscope::triage
