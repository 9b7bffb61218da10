#pragma once

#include <string_view>
#include <vector>

#include "analysis/layers/layers.h"

// Cutting one step's launches into layers. Times play no part, so steps that launch the same things share a result.
namespace stepscope::layers {

using model::kNoRow;
using model::Row;

// What a kernel says about its place in a model.
struct Traits {
  bool mixer = false;         // Attention, or a recurrence in its place.
  bool near_mixer = false;    // RoPE or a KV write.
  bool product = false;       // A GEMM, or any part of the experts.
  bool feed_forward = false;  // An activation, or any part of the experts.
  bool experts = false;
  bool norm = false;       // Also inside a collective, or the mean of one that is spelt out in elementwise kernels.
  bool norm_lead = false;  // The square before such a mean.
  bool helper = false;     // A copy or a quantisation, which may stand between the kernels of one product.
  bool sampling = false;
  bool embedding = false;
  bool collective = false;
  bool unknown = false;
};

// One for each of timeline.kernels.
std::vector<Traits> TraitsOfKernels(const timeline::Timeline& timeline, const catalog::Catalog& catalog);

struct Token {
  Row kernel = 0;
  Row module = kNoRow;  // The innermost module's node in the call tree.

  bool operator==(const Token&) const = default;
};

struct Slice {
  std::vector<Row> positions;  // In the step's launches, ascending.
  std::string_view type;       // The layer's class, where modules tell.
};

struct Pass {
  Method method = Method::kSequence;
  std::vector<Slice> layers;
};

// Each gives every run of two or more layers that it finds, a draft model's or an image encoder's too.
std::vector<Pass> PassesByModules(const std::vector<Token>& tokens, const std::vector<Traits>& traits,
                                  const timeline::CallTree& tree);
std::vector<Pass> PassesBySequence(const std::vector<Token>& tokens, const std::vector<Traits>& traits);

}  // namespace stepscope::layers
