// Kernels with the names that real ones have, and durations from a roofline.
#pragma once

#include <cstdint>

#include "trace/synth/options.h"
#include "trace/synth/program.h"

namespace stepscope::synth {

enum class Role {
  kEmbedding,
  kAdd,
  kNorm,
  kAddNorm,
  kRope,
  kKvWrite,
  kFusedQkNormRope,
  kPrefillAttention,
  kDecodeAttention,
  kActivation,
  kMoeTopK,
  kMoeAlign,
  kMoeExperts,
  kMoeSum,
  kConvolution,
  kPrefillDeltaRule,
  kDecodeDeltaRule,
  kGatedNorm,
  kKvOffload,
  kPositions,
  kSoftmax,
  kSample,
  kTopK,
  kGather,
};

// A kernel that moves `bytes` and does `flops`.
Kernel MakeKernel(const Options& options, Role role, std::int64_t bytes, std::int64_t flops = 0);
// [m, k] times [k, n]. The name depends on the shape, as a library's choice of tile does.
Kernel MakeGemm(const Options& options, std::int64_t m, std::int64_t n, std::int64_t k);
Kernel MakeCopy(const Options& options, bool to_device, std::int64_t bytes);
Kernel MakeCollective(const Options& options, Collective collective);

}  // namespace stepscope::synth
