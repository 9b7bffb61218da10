#include <algorithm>
#include <set>
#include <string_view>
#include <tuple>

#include "analysis/diff/stages.h"

namespace stepscope::diff {
namespace {

// What two uses must have in common. Each rule matches the uses that the stricter rules before it have left.
struct Rule {
  bool module, operation, shapes, category;
  bool role = false;
};
constexpr Rule kRules[] = {{true, true, true, true},   {.category = true, .role = true}, {true, true, false, true},
                           {true, true, false, false}, {true, false, false, true},       {false, true, true, true},
                           {false, true, false, true}};

using Place = std::tuple<std::string_view, std::string_view, std::string_view, int, llm::Role>;

std::optional<Place> PlaceOf(const Side::Use& entry, Rule rule) {
  const auto part = [](bool wanted, std::string_view text) { return wanted ? text : std::string_view(); };
  const std::string_view module = part(rule.module, entry.use->module);
  const std::string_view operation = part(rule.operation, entry.use->operation);
  if (rule.role ? !IsModelWork(entry.use->role) : module.empty() && operation.empty()) return std::nullopt;
  return Place(module, operation, part(rule.shapes, entry.use->shapes),
               rule.category ? static_cast<int>(entry.kernel->category) : -1,
               rule.role ? entry.use->role : llm::Role::kNone);
}

// The uses of one kernel in one place.
struct KernelUses {
  double time = 0;
  std::vector<std::size_t> uses;
};
using UsesByKernel = std::map<std::string_view, KernelUses>;

std::vector<const KernelUses*> LargestFirst(const UsesByKernel& kernels) {
  std::vector<const KernelUses*> list;
  for (const auto& [name, kernel] : kernels) list.push_back(&kernel);
  std::ranges::stable_sort(list, std::greater(), &KernelUses::time);
  return list;
}

// A kernel that only one side runs.
struct UnmatchedKernel {
  const Digest::Kernel* kernel = nullptr;
  std::size_t use = 0;
  std::uint32_t launches = 0;
};

// Matches kernels that follow the same kernel, counting only predecessors that both sides run.
void PairByPlace(const Both<Side>& sides, const Both<std::vector<double>>& times, const Both<Side::Step>& examples,
                 const Both<std::set<std::string_view>>& names, const std::set<std::size_t>& taken,
                 std::map<std::size_t, std::size_t>& replacements) {
  std::map<std::string_view, Both<std::vector<UnmatchedKernel>>> places;
  for (const int side : {0, 1}) {
    std::string_view predecessor;
    for (const Digest::UseTime& time : examples[side].step->uses) {
      const std::size_t use = examples[side].first_use + time.use;
      const Digest::Kernel* kernel = sides[side].uses[use].kernel;
      if (names[1 - side].contains(kernel->name)) {
        predecessor = kernel->name;
      } else if (!(side == 0 ? replacements.contains(use) : taken.contains(use))) {
        places[predecessor][side].push_back({kernel, use, time.launches});
      }
    }
  }
  std::map<std::string_view, std::size_t> by_name;
  for (const auto& [predecessor, unmatched] : places) {
    std::set<std::size_t> used;
    for (const UnmatchedKernel& old : unmatched.before) {
      const UnmatchedKernel* best = nullptr;
      const auto fit = [&](const UnmatchedKernel& added) {
        return std::pair(added.kernel->category == old.kernel->category, !used.contains(added.use));
      };
      for (const UnmatchedKernel& added : unmatched.after) {
        // A small kernel may be fused into a kernel of any category, but a matrix kernel keeps its category.
        const bool similar = added.kernel->category == old.kernel->category || !IsMatrixWork(old.kernel->category) ||
                             added.kernel->category == catalog::Category::kOther;
        if (similar && added.launches == old.launches && (best == nullptr || fit(added) > fit(*best))) best = &added;
      }
      if (best == nullptr) continue;
      used.insert(best->use);
      by_name.emplace(old.kernel->name, best->use);
    }
  }
  // Apply the matches to the side's other traces, which have their own uses.
  for (std::size_t use = 0; use < times.before.size(); ++use) {
    const auto found = by_name.find(sides.before.uses[use].kernel->name);
    if (times.before[use] > 0 && found != by_name.end()) replacements.emplace(use, found->second);
  }
}

}  // namespace

std::map<std::size_t, std::size_t> FindReplacements(const Both<Side>& sides, const Both<std::vector<double>>& times,
                                                    const Both<Side::Step>& examples) {
  Both<std::set<std::string_view>> names;
  for (const int side : {0, 1}) {
    for (std::size_t use = 0; use < times[side].size(); ++use) {
      if (times[side][use] > 0) names[side].insert(sides[side].uses[use].kernel->name);
    }
  }
  std::map<std::size_t, std::size_t> replacements;
  std::set<std::size_t> taken;
  for (const Rule rule : kRules) {
    const bool exact = rule.role || (rule.module && rule.operation);
    std::map<Place, Both<UsesByKernel>> places;
    std::set<std::pair<Place, std::string_view>> held_before;
    for (const int side : {0, 1}) {
      for (std::size_t use = 0; use < times[side].size(); ++use) {
        const std::string_view name = sides[side].uses[use].kernel->name;
        const std::optional<Place> place = PlaceOf(sides[side].uses[use], rule);
        if (times[side][use] == 0 || !place) continue;
        if (side == 0) held_before.emplace(*place, name);
        // With an exact match of place, the replacement may have run elsewhere before. Otherwise it must be new.
        const bool open = side == 0 ? !names.after.contains(name) && !replacements.contains(use)
                          : exact   ? !held_before.contains({*place, name})
                                    : !names.before.contains(name) && !taken.contains(use);
        if (!open) continue;
        KernelUses& kernel = places[*place][side][name];
        kernel.time += times[side][use];
        kernel.uses.push_back(use);
      }
    }
    for (const auto& [place, kernels] : places) {
      const auto old = LargestFirst(kernels.before), added = LargestFirst(kernels.after);
      for (std::size_t i = 0; i < old.size() && !added.empty(); ++i) {
        // If the numbers of kernels are equal, they are paired by size. Otherwise the largest replaces all.
        const KernelUses& replacement = *added[old.size() == added.size() ? i : 0];
        for (const std::size_t use : old[i]->uses) replacements[use] = replacement.uses.front();
        taken.insert(replacement.uses.begin(), replacement.uses.end());
      }
    }
  }
  PairByPlace(sides, times, examples, names, taken, replacements);
  return replacements;
}

}  // namespace stepscope::diff
