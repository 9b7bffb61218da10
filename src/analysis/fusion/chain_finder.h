#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string_view>
#include <vector>

#include "base/core/units.h"
#include "knowledge/catalog/catalog.h"

namespace stepscope::fusion {

struct Launch {
  std::uint32_t use = 0;  // The index of its use, which is one kernel from one source.
  Nanos duration = 0;     // Its own time.
};

// A chain covers the launches [begin, end) of a run.
struct Chain {
  std::size_t begin = 0;
  std::size_t end = 0;
  const catalog::FusionFamily* family = nullptr;  // Null for small kernels that match no family.
};

// Finds the chains of kernels that could be fused. A run is the launches of one stream within one step. A trace shows
// no tensors, so neighbouring kernels are assumed to feed each other. The catalogue gives each family as a sequence of
// steps, which is matched against the run much like a regular expression. Names are matched only in the constructor.
class ChainFinder {
 public:
  // Holds 1 for each use that is in the set.
  using UseSet = std::vector<char>;

  // `is_small` marks the uses that are short enough to form a chain without a family.
  ChainFinder(const catalog::Catalog& catalog, const std::vector<catalog::Kernel>& kernels, std::string_view engine,
              UseSet is_small);

  // Chains do not overlap: families claim launches in the catalogue's order, and unknown chains take what is left.
  std::vector<Chain> Find(std::span<const Launch> run) const;

  const UseSet& copies() const { return *copies_; }
  const UseSet& matrix_work() const { return *matrix_work_; }

 private:
  struct Step {
    const UseSet* uses;
    int min_repeats, max_repeats;
  };
  struct Form {
    const catalog::FusionFamily* family;
    std::vector<Step> steps;
    const UseSet* after;  // Null if any kernel may come there.
    const UseSet* before;
  };
  class Search;

  const UseSet* UsesMatching(const catalog::TagChoice& tags);
  void AddForm(const catalog::FusionFamily& family, const catalog::SplitForm& split);
  void AddUnknownChains(std::span<const Launch> run, const std::vector<char>& claimed,
                        std::vector<Chain>& chains) const;

  const catalog::Catalog& catalog_;
  const std::vector<catalog::Kernel>& kernels_;
  std::map<catalog::TagChoice, UseSet> matching_uses_;
  UseSet is_small_;
  const UseSet* copies_;
  const UseSet* matrix_work_;
  std::vector<Form> forms_;
  std::vector<std::vector<std::uint32_t>> forms_begun_by_;  // Indexed by use.
};

}  // namespace stepscope::fusion
