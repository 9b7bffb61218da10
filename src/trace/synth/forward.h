#pragma once

#include <cstdint>

#include "trace/synth/program.h"

namespace stepscope::synth {

// The size of one forward pass.
struct Pass {
  std::int64_t tokens = 0;
  std::int64_t logit_rows = 0;
  std::int64_t kv_tokens = 0;       // The cached tokens that attention reads, over all requests.
  std::int64_t attended_pairs = 0;  // The pairs of a query and a key.
  bool prefill = false;             // The pass uses the prefill kernels.
  bool draft = false;               // The pass runs the one-layer draft model.
};

// Adds the launches of this rank's share of the model.
void BuildForward(ProgramBuilder& builder, const Pass& pass);

// Receives activations from the previous pipeline stage (`direction` -1) or sends them to the next (+1), if it exists.
void BuildPipelineTransfer(ProgramBuilder& builder, const Pass& pass, int direction);

}  // namespace stepscope::synth
