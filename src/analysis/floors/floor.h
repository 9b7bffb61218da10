#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/floors/evidence.h"
#include "knowledge/llm/config.h"
#include "knowledge/llm/role.h"

// The least time that a step could take on this GPU, beside the time that it takes. All is per step and for one rank.
namespace stepscope::floors {

// Times need the GPU's peak rates.
struct Bound {
  double bytes = 0;
  std::optional<double> flops;  // Not known without the step's tokens.
  std::optional<Nanos> by_bytes, by_flops;

  std::optional<Nanos> time() const { return std::max(by_bytes, by_flops); }
  bool is_of_memory() const { return by_bytes >= by_flops; }
};

struct Part {
  llm::Role role = llm::Role::kNone;
  Nanos own = 0;
  std::optional<Bound> strict;  // Nothing where it is not known. Roles that read no weights have 0.
  std::optional<Bound> even;    // Only for the experts.
  std::string format;           // Of most of its bytes.
  double bytes_in_16_bits = 0;
};

struct StageFloor {
  timeline::Stage stage = timeline::Stage::kOther;
  Nanos step = 0;
  Bound strict;                      // Of the parts that are known.
  std::optional<Bound> even;         // Only for a model with experts.
  std::vector<Part> parts;           // In the order of a forward pass.
  Nanos unplaced = 0;                // Own time without a role.
  std::optional<double> sent_bytes;  // In all-reduces. It is in no floor.
  std::optional<double> batch, tokens, context;
  std::string size;  // In words; empty where nothing is known.
  bool is_complete = true;
  bool has_exact_lengths = false;
  bool cache_is_assumed = false;   // Neither the arguments nor the kernels' names give its type.
  bool is_sure = false;            // Nothing else is assumed that could make a role look slower than it is.
  std::vector<std::string> notes;  // What is left out, and what would supply it.
  std::string doubt;               // Sentences, where the trace contradicts the user's lengths.
  // From the floor up to the step: floor, routing, above_floor, other_kernels, communication and idle.
  std::vector<steps::BudgetPart> ladder;

  const Part* Find(llm::Role role) const;
  // Without its tokens, a prefill's floor is only that of its weights, which says nothing.
  bool has_telling_time() const { return strict.time() && (tokens || !HasPrompts(stage)); }
};

struct Result {
  std::string config;      // Its path.
  std::string sharing;     // Among the ranks, in words; empty for one.
  std::string reason;      // A sentence on why there are no stages, or no times.
  bool is_misfit = false;  // The config is not of the traced model.
  std::vector<StageFloor> stages;
};

Result FindFloors(llm::Config config, const Evidence& evidence);

}  // namespace stepscope::floors
