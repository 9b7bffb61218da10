#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/floors/evidence.h"
#include "knowledge/llm/config.h"
#include "knowledge/llm/role.h"

// Computes the floor: the shortest time that one rank's step could take on its GPU. For each role, the model's config
// and the step's size give the bytes that must be read and the FLOP that must be done. The floor is the time for those
// at the GPU's peak rates. Where an input is uncertain, the value that gives the lowest floor is assumed. A part that
// is not known is left out, and a config that contradicts the trace gives no floor at all.
namespace stepscope::floors {

// The times are set only if the GPU's peak rates are known.
struct Bound {
  double bytes = 0;
  std::optional<double> flops;  // Not known unless the step's token count is.
  std::optional<Nanos> by_bytes, by_flops;

  std::optional<Nanos> time() const { return std::max(by_bytes, by_flops); }
  bool is_memory_bound() const { return by_bytes >= by_flops; }
};

// Without `has_tokens`, the demand's FLOP are not used.
Bound BoundOf(const llm::Demand& demand, bool has_tokens, const std::optional<catalog::Gpu>& gpu);

struct Part {
  llm::Role role = llm::Role::kNone;
  Nanos own = 0;
  std::optional<Bound> strict;  // Empty if not known. It is 0 for a role that reads no weights.
  std::optional<Bound> even;    // With even routing, only for the experts.
  std::string format;           // The format of most of its bytes.
  double bytes_in_16_bits = 0;
};

struct StageFloor {
  timeline::Stage stage = timeline::Stage::kOther;
  Nanos step = 0;
  Bound strict;                      // The sum of the parts that are known.
  std::optional<Bound> even;         // With even routing, only for a model with experts.
  std::vector<Part> parts;           // In the order of a forward pass.
  Nanos unplaced = 0;                // The own time of kernels that have no role.
  std::optional<double> sent_bytes;  // What all-reduces send. The floor does not include it.
  std::optional<double> batch, tokens, context;
  std::string size;  // The step's size in words, or empty.
  bool is_complete = true;
  bool has_exact_lengths = false;
  bool cache_is_assumed = false;   // Neither the settings nor the kernels' names give the KV cache's type.
  bool is_certain = false;         // No other assumption could make a role look slower than it is.
  std::vector<std::string> notes;  // What is left out, and what would supply it.
  std::string lengths_mismatch;    // Explains how the trace contradicts the user's lengths, if it does.
  // Divides the step into floor, routing, above_floor, other_kernels, communication and idle, in that order.
  std::vector<steps::BudgetPart> ladder;

  const Part* Find(llm::Role role) const;
  // Without a token count, a prefill's floor covers only reading its weights, which is far from its real limit.
  bool has_meaningful_time() const { return strict.time() && (tokens || !HasPrompts(stage)); }
};

struct Result {
  std::string config;        // The config's path.
  std::string sharding;      // How the ranks divide the model, or empty for one rank.
  std::string reason;        // A sentence that says why there are no stages or no times.
  bool is_mismatch = false;  // The config is not that of the traced model.
  std::vector<StageFloor> stages;
  std::string weights;  // Sentences that say where the weights' sizes came from, or empty without a checkpoint.
  // The least that a rank would hold in weights if half as many ranks shared the model, or 0 if that is not known.
  double weights_on_half_the_ranks = 0;
};

Result FindFloors(llm::Config config, const Evidence& evidence);

}  // namespace stepscope::floors
