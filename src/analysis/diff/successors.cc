#include "analysis/diff/successors.h"

#include <algorithm>
#include <set>
#include <string_view>
#include <tuple>

namespace stepscope::diff {
namespace {

// What two uses must share. Each rule takes what the stricter ones before it have left.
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

// Uses of one kernel in one place.
struct KernelUses {
  double time = 0;
  std::vector<std::size_t> uses;
};
using UsesByKernel = std::map<std::string_view, KernelUses>;

std::vector<const KernelUses*> LargestFirst(const UsesByKernel& kernels) {
  std::vector<const KernelUses*> list;
  for (const auto& [name, kernel] : kernels) list.push_back(&kernel);
  std::stable_sort(list.begin(), list.end(), [](auto* a, auto* b) { return a->time > b->time; });
  return list;
}

// A kernel that only one side runs.
struct Stranger {
  const Digest::Kernel* kernel = nullptr;
  std::size_t use = 0;
  std::uint32_t launches = 0;
};

// A kernel's place is behind the last one before it that both sides run. In a graph, glue has nothing else to go by.
void PairByPlace(const Both<Side>& sides, const Both<std::vector<double>>& times, const Both<Side::Step>& examples,
                 const Both<std::set<std::string_view>>& names, const std::set<std::size_t>& taken,
                 std::map<std::size_t, std::size_t>& successors) {
  std::map<std::string_view, Both<std::vector<Stranger>>> places;
  for (const int side : {0, 1}) {
    std::string_view behind;
    for (const Digest::UseTime& time : examples[side].step->uses) {
      const std::size_t use = examples[side].first_use + time.use;
      const Digest::Kernel* kernel = sides[side].uses[use].kernel;
      if (names[1 - side].contains(kernel->name)) {
        behind = kernel->name;
      } else if (!(side == 0 ? successors.contains(use) : taken.contains(use))) {
        places[behind][side].push_back({kernel, use, time.launches});
      }
    }
  }
  std::map<std::string_view, std::size_t> by_name;
  for (const auto& [behind, strangers] : places) {
    std::set<std::size_t> used;
    for (const Stranger& old : strangers.before) {
      const Stranger* best = nullptr;
      const auto fit = [&](const Stranger& fresh) {
        return std::pair(fresh.kernel->category == old.kernel->category, !used.contains(fresh.use));
      };
      for (const Stranger& fresh : strangers.after) {
        // Small kernels may be fused into one of any category. Matrix work stays what it is.
        const bool alike = fresh.kernel->category == old.kernel->category || !IsMatrixWork(old.kernel->category) ||
                           fresh.kernel->category == catalog::Category::kOther;
        if (alike && fresh.launches == old.launches && (best == nullptr || fit(fresh) > fit(*best))) best = &fresh;
      }
      if (best == nullptr) continue;
      used.insert(best->use);
      by_name.emplace(old.kernel->name, best->use);
    }
  }
  // The side's other traces have uses of their own.
  for (std::size_t use = 0; use < times.before.size(); ++use) {
    const auto found = by_name.find(sides.before.uses[use].kernel->name);
    if (times.before[use] > 0 && found != by_name.end()) successors.emplace(use, found->second);
  }
}

}  // namespace

std::map<std::size_t, std::size_t> FindSuccessors(const Both<Side>& sides, const Both<std::vector<double>>& times,
                                                  const Both<Side::Step>& examples) {
  Both<std::set<std::string_view>> names;
  for (const int side : {0, 1}) {
    for (std::size_t use = 0; use < times[side].size(); ++use) {
      if (times[side][use] > 0) names[side].insert(sides[side].uses[use].kernel->name);
    }
  }
  std::map<std::size_t, std::size_t> successors;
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
        // In exactly its place, a successor may be a kernel that ran elsewhere before. Otherwise it must be new.
        const bool open = side == 0 ? !names.after.contains(name) && !successors.contains(use)
                          : exact   ? !held_before.contains({*place, name})
                                    : !names.before.contains(name) && !taken.contains(use);
        if (!open) continue;
        KernelUses& kernel = places[*place][side][name];
        kernel.time += times[side][use];
        kernel.uses.push_back(use);
      }
    }
    for (const auto& [place, kernels] : places) {
      const auto old = LargestFirst(kernels.before), fresh = LargestFirst(kernels.after);
      for (std::size_t i = 0; i < old.size() && !fresh.empty(); ++i) {
        // As many as before are paired by size; otherwise the largest stands for all.
        const KernelUses& successor = *fresh[old.size() == fresh.size() ? i : 0];
        for (const std::size_t use : old[i]->uses) successors[use] = successor.uses.front();
        taken.insert(successor.uses.begin(), successor.uses.end());
      }
    }
  }
  PairByPlace(sides, times, examples, names, taken, successors);
  return successors;
}

}  // namespace stepscope::diff
