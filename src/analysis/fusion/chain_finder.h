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
  std::uint32_t use = 0;  // Which kernel, from which source.
  Nanos duration = 0;     // Its own time.
};

// Launches [begin, end) of a run.
struct Chain {
  std::size_t begin = 0;
  std::size_t end = 0;
  const catalog::FusionFamily* family = nullptr;  // Null for small kernels that no family knows.
};

// Finds the chains of a run from the order of its kernels alone. Patterns are matched once per use, when it is made.
class ChainFinder {
 public:
  // For each use: whether it plays a role.
  using UseSet = std::vector<char>;

  // `is_small` marks the uses that are short enough for a chain that no family knows.
  ChainFinder(const catalog::Catalog& catalog, const std::vector<catalog::Kernel>& kernels, std::string_view engine,
              UseSet is_small);

  // Chains do not overlap: families claim launches in the catalogue's order, and unknown chains take what is left.
  std::vector<Chain> Find(std::span<const Launch> run) const;

  const UseSet& copies() const { return *copies_; }
  const UseSet& matrix_work() const { return *matrix_work_; }

 private:
  struct Step {
    const UseSet* uses;
    int least;
    int most;
  };
  struct Form {
    const catalog::FusionFamily* family;
    std::vector<Step> steps;
    const UseSet* after;  // Null for anything.
    const UseSet* before;
  };
  class Search;

  const UseSet* Players(const catalog::RoleChoice& roles);
  void AddForm(const catalog::FusionFamily& family, const catalog::SplitForm& split);
  void AddUnknownChains(std::span<const Launch> run, const std::vector<char>& claimed,
                        std::vector<Chain>& chains) const;

  const catalog::Catalog& catalog_;
  const std::vector<catalog::Kernel>& kernels_;
  std::map<catalog::RoleChoice, UseSet> players_;
  UseSet is_small_;
  const UseSet* copies_;
  const UseSet* matrix_work_;
  std::vector<Form> forms_;
  std::vector<std::vector<std::uint32_t>> forms_begun_by_;  // For each use.
};

}  // namespace stepscope::fusion
