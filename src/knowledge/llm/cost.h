#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "knowledge/llm/config.h"
#include "knowledge/llm/role.h"

// Computes the bytes that one rank must read in a step, and the arithmetic that it must do. Each weight is read once
// and costs 2 FLOP per token. Norms, biases, activations, FP8 scales, the embedding table and any draft model are left
// out, so the result is a lower bound. docs/reference/floor.md has the formulas.
namespace stepscope::llm {

// Sums over a step's prefilling or decoding requests. Each request adds q tokens to reach a length of s.
struct Requests {
  double count = 0;
  double tokens = 0;   // The sum of q.
  double lengths = 0;  // The sum of s.
  double pairs = 0;    // The number of pairs of a query and a key that it attends to.

  static Requests Uniform(double count, double tokens_each, double length);
};

struct StepSize {
  std::optional<double> batch, tokens;
  Requests prompts, decodes;  // Both are empty if the lengths are not known.
};

// The number of ranks among which each part of the model is divided.
struct Shard {
  double attention = 1, dense = 1, experts = 1;
  double batches = 1;  // The number of batches of this size that share the experts.
  // A pipeline stage has only some of the layers, and only the last stage has the LM head.
  std::size_t first_layer = 0, layers = SIZE_MAX;
  bool head = true;
  // These replace `dense` for the parts that an engine can divide differently.
  std::optional<double> mlp, shared_experts, vocabulary;
  double context = 1;  // The number of ranks among which each request's cache is divided by position.
};

std::span<const Layer> LayersOf(const Config& config, const Shard& shard);

struct Demand {
  double bytes = 0;
  std::map<std::vector<std::string>, double> flops;  // Keyed by Format::arithmetic.

  double total_flops() const;
  Demand& operator+=(const Demand& other);
};

// Says which input is missing if a part has no figures.
enum class Unknown : std::uint8_t { kNothing, kArchitecture, kQuantization, kLengths, kBatch, kChunks };

struct PartCost {
  Demand strict;  // Reads only the experts that one token needs. It has no FLOP if the tokens are not known.
  Demand even;    // Reads the experts that even routing would use.
  std::map<std::string, double> formats;  // The strict bytes, keyed by format name.
  Unknown unknown = Unknown::kNothing;

  // `more` holds the factors by which even routing multiplies the strict bytes and FLOP.
  void Add(const Format& format, double elements, double flops, std::pair<double, double> more = {1, 1});
};

std::map<Role, PartCost> CostOfStep(const Config& config, const Shard& shard, const StepSize& size,
                                    const Format& cache);

// Returns the bytes that a rank sends in ring all-reduces, of which each block of a layer has one.
double AllReduceBytes(const Config& config, const Shard& shard, double tokens);

// Returns the expected number of experts that these tokens use, if each token picks uniformly.
double DistinctExperts(const Config& config, double tokens);

}  // namespace stepscope::llm
