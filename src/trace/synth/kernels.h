// Makes kernels with realistic names, and with durations that follow from a roofline.
#pragma once

#include <cstdint>

#include "trace/synth/options.h"
#include "trace/synth/program.h"

namespace stepscope::synth {

enum class KernelKind {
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

// Returns a kernel that moves `bytes` and does `flops`.
Kernel MakeKernel(const Options& options, KernelKind kind, std::int64_t bytes, std::int64_t flops = 0);
// Returns a GEMM of [m, k] by [k, n]. Its name depends on the shape, as a library's choice of tile does.
Kernel MakeGemm(const Options& options, std::int64_t m, std::int64_t n, std::int64_t k);
Kernel MakeCopy(const Options& options, bool to_device, std::int64_t bytes);
Kernel MakeCollective(const Options& options, Collective collective);

}  // namespace stepscope::synth
