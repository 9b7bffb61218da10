#pragma once

#include <string>

#include "analysis/floors/evidence.h"
#include "knowledge/llm/cost.h"

namespace stepscope::floors {

struct SizedStep {
  llm::StepSize size;
  bool has_exact_lengths = false;  // Else they are the shortest that they can have been, or not known.
  bool is_decode = false;
  bool is_by_flags = false;
  std::string text;  // "32 requests of 1025 tokens (from the step markers)"
};

// Of the stage's usual step. The trace has the first word, then the user, then the unprofiled result.
SizedStep SizeOfStep(const steps::StageSummary& stage, const Evidence& evidence);

}  // namespace stepscope::floors
