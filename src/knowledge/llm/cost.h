#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "knowledge/llm/config.h"
#include "knowledge/llm/role.h"

// The bytes that one rank must read in a step, and the arithmetic that it must do. docs/reference/floor.md has the
// formulas.
namespace stepscope::llm {

// A step's prompts, or its decoding requests. Each adds q tokens to reach a length s.
struct Requests {
  double count = 0;
  double tokens = 0;   // The sum of q.
  double lengths = 0;  // The sum of s.
  double pairs = 0;    // Of a query and a key that it attends to.

  static Requests Alike(double count, double tokens_each, double length);
};

struct StepSize {
  std::optional<double> batch, tokens;
  Requests prompts, decodes;  // Both are empty where lengths are not known.
};

// Among how many ranks each part is divided.
struct Shard {
  double attention = 1, dense = 1, experts = 1;
  double batches = 1;  // How many batches like this rank's meet in the experts.
  // A pipeline's stage has some of the layers, and the last one the head.
  std::size_t first_layer = 0, layers = SIZE_MAX;
  bool head = true;
};

std::span<const Layer> LayersOf(const Config& config, const Shard& shard);

struct Demand {
  double bytes = 0;
  std::map<std::vector<std::string>, double> flops;  // By Format::arithmetic.

  double total_flops() const;
  Demand& operator+=(const Demand& other);
};

// Why a part has no figures.
enum class Unknown : std::uint8_t { kNothing, kArchitecture, kQuantization, kLengths, kBatch };

struct PartCost {
  Demand strict;  // With the experts that one token needs. It has no FLOP where the tokens are not known.
  Demand even;    // With those that even routing would touch.
  std::map<std::string, double> formats;  // Strict bytes, by the format's name.
  Unknown unknown = Unknown::kNothing;
};

std::map<Role, PartCost> CostOfStep(const Config& config, const Shard& shard, const StepSize& size,
                                    const Format& cache);

// What a rank sends in the two ring all-reduces of each of its layers.
double AllReduceBytes(const Config& config, const Shard& shard, double tokens);

// How many of the experts so many tokens touch, on average, if each picks evenly.
double DistinctExperts(const Config& config, double tokens);

}  // namespace stepscope::llm
