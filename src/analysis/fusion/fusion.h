#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "analysis/fusion/chain_finder.h"
#include "base/core/units.h"
#include "knowledge/catalog/catalog.h"

namespace stepscope::fusion {

// A use is one kernel launched from one source. Its sums cover all runs.
struct Use {
  catalog::KernelFacts facts;
  std::int64_t launches = 0;
  Nanos total = 0;
};

struct Input {
  std::vector<Use> uses;
  std::string engine;
};

struct Row {
  std::string family;  // The family's id, or empty for a chain that matches none.
  std::string title;
  bool fused = false;
  std::vector<std::uint32_t> uses;  // The kernels of the most common variant, in order.
  std::vector<std::uint32_t> all_uses;
  std::int64_t occurrences = 0;
  Nanos total = 0;
  Nanos saving = 0;  // An upper bound. It is 0 if the chain is already fused.
  std::map<std::uint32_t, Nanos> saving_by_use;
  const catalog::FusionFamily* definition = nullptr;
  bool large_batch = false;  // Its norms or RoPEs are not small kernels, so a step has thousands of tokens.
};

// The sums over the occurrences of one variant.
struct Tally {
  std::int64_t count = 0;
  Nanos total = 0;
  std::vector<Nanos> savings;  // For each kernel of the chain.
  Nanos longest_kernels = 0;   // Sums each occurrence's longest kernel, apart from copies and kernels that stay.
};

// A variant is one exact sequence of uses, with the family that it matches, if any.
using Variant = std::pair<const catalog::FusionFamily*, std::vector<std::uint32_t>>;

// Sums chains into the rows of the fusion table. It takes time in proportion to the launches, but memory only for each
// distinct order of launches.
class FusionFinder {
 public:
  FusionFinder(const catalog::Catalog& catalog, Input input);
  FusionFinder(const FusionFinder&) = delete;  // Its members refer to each other.
  FusionFinder& operator=(const FusionFinder&) = delete;

  // A run is the launches of one stream within one step, in order.
  void Add(std::span<const Launch> run);
  // Returns the split rows by saving, then the fused rows by time. No launch is in two rows of the same state.
  std::vector<Row> Rows() const;

 private:
  const catalog::Catalog& catalog_;
  Input input_;
  std::vector<catalog::Kernel> kernels_;  // For each use.
  ChainFinder finder_;
  std::map<Variant, Tally> tallies_;
  // Steps repeat, so each order of uses is searched only once. The key is a string because strings have a hash.
  std::unordered_map<std::u32string, std::vector<std::pair<Chain, Tally*>>> chains_by_order_;
};

}  // namespace stepscope::fusion
