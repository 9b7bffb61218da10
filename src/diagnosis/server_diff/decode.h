// Compares the decode steps of one server, and says what the gate should check.
#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "diagnosis/results/gate.h"
#include "diagnosis/server_diff/step_change.h"

namespace stepscope::server_diff {

struct DecodeChange {
  std::vector<StepChange> batches;  // One for each batch size that both sides ran with a similar context.
  // The batch sizes up to each power of two together, where there are several. Real traffic spreads its samples over
  // so many sizes that a change may show only here.
  std::vector<StepChange> ranges;
  std::optional<StepChange> overall;                         // It is empty if nothing was compared.
  std::map<std::int64_t, Sides<std::int64_t>> not_compared;  // The samples at the other batch sizes.
  Sides<std::int64_t> samples{};                             // All samples, compared or not.
  bool by_context = true;                                    // As in PairedCells.

  bool speculative() const { return overall && overall->token != overall->step; }
  // Returns whether the estimate has enough samples to fail a gate by itself. A few samples at a rare batch size may
  // all come from one bad moment.
  bool IsGated(const StepChange& change) const;
};

DecodeChange CompareDecode(const Sides<Repeats>& runs);

// Adds the checks of a comparison that has `overall`. `where` is empty, or a phrase such as " on worker1".
void AddDecodeChecks(const DecodeChange& decode, const std::string& where, std::optional<double> threshold,
                     results::GateInput& gate_input);

// Returns a text such as "batch 4, 16-18, 64", which counts the sizes instead if the list would be long.
std::string DescribeBatches(const std::vector<int>& batches);
// Returns "batch 16" or "batch 17 to 32".
std::string DescribeBatches(const StepChange& change);

}  // namespace stepscope::server_diff
