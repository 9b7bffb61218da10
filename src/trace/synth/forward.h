#pragma once

#include <cstdint>

#include "trace/synth/program.h"

namespace stepscope::synth {

// What goes through the model in one forward.
struct Pass {
  std::int64_t tokens = 0;
  std::int64_t logit_rows = 0;
  std::int64_t kv_tokens = 0;       // Read by attention, over all requests.
  std::int64_t attended_pairs = 0;  // Of a query and a key.
  bool prefill = false;             // Uses the prefill kernels.
  bool draft = false;               // Of the one-layer draft model.
};

// The launches of this rank's share of the model.
void BuildForward(Builder& builder, const Pass& pass);

// Passes the activations on from the previous pipeline stage (`direction` -1) or to the next (+1), if there is one.
void BuildPipelineTransfer(Builder& builder, const Pass& pass, int direction);

}  // namespace stepscope::synth
