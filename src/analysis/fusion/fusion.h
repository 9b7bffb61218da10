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

// One kernel from one source, with the sums over all runs.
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
  std::string family;  // Its id; empty for a chain that no family knows.
  std::string title;
  bool fused = false;
  std::vector<std::uint32_t> uses;  // One occurrence's kernels in order, in the commonest form.
  std::vector<std::uint32_t> all_uses;
  std::int64_t occurrences = 0;
  Nanos total = 0;
  Nanos saving = 0;  // An upper bound; 0 where fused.
  std::map<std::uint32_t, Nanos> saving_by_use;
  const catalog::FusionFamily* definition = nullptr;
  bool large_batch = false;  // Its norms or RoPEs are no small kernels: a step has thousands of tokens.
};

// Sums over the occurrences of a chain.
struct Tally {
  std::int64_t count = 0;
  Nanos total = 0;
  std::vector<Nanos> savings;  // For each kernel of the chain.
  Nanos longest_kernels = 0;   // The sum of each occurrence's longest, without copies, collectives and matrix work.
};

// One exact sequence of uses, as a chain of one family or of none.
using Variant = std::pair<const catalog::FusionFamily*, std::vector<std::uint32_t>>;

// Takes time in proportion to the launches, and memory only for each distinct order of them.
class FusionFinder {
 public:
  FusionFinder(const catalog::Catalog& catalog, Input input);
  FusionFinder(const FusionFinder&) = delete;  // Its members refer to each other.
  FusionFinder& operator=(const FusionFinder&) = delete;

  // A run is what follows one another on one stream within one step.
  void Add(std::span<const Launch> run);
  // Split rows by saving, then fused rows by time. No launch is in two split rows, or in two fused rows.
  std::vector<Row> Rows() const;

 private:
  const catalog::Catalog& catalog_;
  Input input_;
  std::vector<catalog::Kernel> kernels_;  // For each use.
  ChainFinder finder_;
  std::map<Variant, Tally> tallies_;
  // Steps repeat, so chains are found once for each order of uses. That is kept as a string, which has a hash.
  std::unordered_map<std::u32string, std::vector<std::pair<Chain, Tally*>>> chains_by_order_;
};

}  // namespace stepscope::fusion
