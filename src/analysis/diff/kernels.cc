#include <algorithm>
#include <map>
#include <string_view>

#include "analysis/diff/stages.h"

namespace stepscope::diff {
namespace {

// A role with less than this share of a kernel's time is not listed.
constexpr double kMinRoleShare = 0.05;

using UseRows = Both<std::vector<std::size_t>>;  // For each use, the table row that its time is added to.

template <typename Key>
std::size_t RowFor(std::map<Key, std::size_t>& rows, const Key& key) {
  return rows.try_emplace(key, rows.size()).first->second;
}

std::vector<llm::Role> NotableRoles(const std::map<llm::Role, double>& times) {
  double total = 0;
  for (const auto& [role, time] : times) total += time;
  std::vector<llm::Role> roles;
  for (const auto& [role, time] : times) {
    if (time >= kMinRoleShare * total) roles.push_back(role);
  }
  std::ranges::stable_sort(roles, std::greater(), [&](llm::Role role) { return times.at(role); });
  return roles;
}

class KernelComparer {
 public:
  KernelComparer(const Both<Side>& sides, const std::vector<const StepGroup*>& loads) : sides_(sides), loads_(loads) {
    double total_weight = 0;
    for (const StepGroup* load : loads) total_weight += empty_samples_.emplace_back(load->EmptySample()).weight;
    for (const int side : {0, 1}) {
      times_[side].resize(sides[side].uses.size());
      launches_[side].resize(sides[side].uses.size());
      for (std::size_t load = 0; load < loads.size(); ++load) {
        const std::vector<Side::Step>& steps = loads[load]->steps[side];
        const double weight = empty_samples_[load].weight / total_weight / static_cast<double>(steps.size());
        for (const auto& [step, first_use, run, server] : steps) {
          for (const Digest::UseTime& time : step->uses) {
            times_[side][first_use + time.use] += weight * static_cast<double>(std::max<Nanos>(1, time.total));
            launches_[side][first_use + time.use] += weight * time.launches;
          }
        }
      }
    }
  }

  std::vector<CategoryChange> Categories() const {
    const UseRows rows = RowsBy([](const Side::Use& use) { return static_cast<std::size_t>(use.kernel->category); });
    std::vector<CategoryChange> categories;
    for (const Change& time : Tabulate(rows, catalog::kCategoryCount)) {
      categories.push_back({static_cast<catalog::Category>(categories.size()), time});
    }
    return categories;
  }

  std::vector<RoleChange> Roles() const {
    const UseRows rows = RowsBy([](const Side::Use& entry) { return static_cast<std::size_t>(entry.use->role); });
    const auto has_roles = [&](int side) { return std::ranges::count(rows[side], 0) < std::ssize(rows[side]); };
    if (!has_roles(0) || !has_roles(1)) return {};
    std::vector<RoleChange> roles;
    for (const Change& time : Tabulate(rows, llm::kRoleCount))
      roles.push_back({static_cast<llm::Role>(roles.size()), time});
    return roles;
  }

  // Returns only the operators that both sides have, since one side may lack stacks or run them inside a graph.
  std::vector<OperatorChange> Operators() const {
    std::map<std::pair<std::string_view, std::string_view>, std::size_t> keys;
    const UseRows rows = RowsBy([&](const Side::Use& entry) {
      return RowFor(keys, {entry.use->module, entry.use->operation});
    });
    const std::vector<Change> times = Tabulate(rows, keys.size());
    std::vector<OperatorChange> operators;
    for (const auto& [key, row] : keys) {
      if ((key.first.empty() && key.second.empty()) || times[row].before == 0 || times[row].after == 0) continue;
      operators.push_back({std::string(key.first), std::string(key.second), times[row]});
    }
    return operators;
  }

  std::vector<KernelChange> Kernels() const {
    std::map<std::string_view, std::size_t> names;
    UseRows rows = RowsBy([&](const Side::Use& use) { return RowFor<std::string_view>(names, use.kernel->name); });
    const StepGroup& load = *loads_.front();
    const Both<Side::Step> examples{load.steps.before[load.steps.before.size() / 2],
                                    load.steps.after[load.steps.after.size() / 2]};
    const std::map<std::size_t, std::size_t> replacements = FindReplacements(sides_, times_, examples);
    for (const auto& [use, replacement] : replacements) rows.before[use] = rows.after[replacement];

    std::vector<KernelChange> kernels(names.size());
    std::vector<bool> named(names.size());
    const auto name = [&](std::size_t row, const Side::Use& use) {
      if (named[row]) return;
      named[row] = true;
      kernels[row].kernel = *use.kernel;
      kernels[row].module = use.use->module;
      kernels[row].operation = use.use->operation;
    };
    for (const std::size_t use : UsesByTime(0)) {
      if (!replacements.contains(use)) continue;
      name(rows.before[use], sides_.after.uses[replacements.at(use)]);
      const Digest::Kernel& old = *sides_.before.uses[use].kernel;
      std::vector<Digest::Kernel>& replaces = kernels[rows.before[use]].replaces;
      if (std::ranges::count(replaces, old.name, &Digest::Kernel::name) == 0) replaces.push_back(old);
    }
    std::vector<Both<std::map<llm::Role, double>>> role_times(names.size());
    for (const int side : {1, 0}) {
      for (const std::size_t use : UsesByTime(side)) {
        name(rows[side][use], sides_[side].uses[use]);
        kernels[rows[side][use]].launches[side] += launches_[side][use];
        role_times[rows[side][use]][side][sides_[side].uses[use].use->role] += times_[side][use];
      }
    }
    const std::vector<Change> times = Tabulate(rows, names.size());
    for (std::size_t row = 0; row < kernels.size(); ++row) {
      KernelChange& kernel = kernels[row];
      kernel.time = times[row];
      kernel.roles = NotableRoles(role_times[row].after.empty() ? role_times[row].before : role_times[row].after);
      kernel.status = !kernel.replaces.empty()      ? KernelStatus::kReplaced
                      : kernel.launches.before == 0 ? KernelStatus::kNew
                      : kernel.launches.after == 0  ? KernelStatus::kVanished
                                                    : KernelStatus::kKept;
    }
    return kernels;
  }

 private:
  template <typename RowOf>
  UseRows RowsBy(RowOf row_of) const {
    UseRows rows;
    for (const int side : {0, 1}) {
      for (const Side::Use& use : sides_[side].uses) rows[side].push_back(row_of(use));
    }
    return rows;
  }

  // Returns the uses in the compared steps, largest first.
  std::vector<std::size_t> UsesByTime(int side) const {
    std::vector<std::size_t> uses;
    for (std::size_t use = 0; use < times_[side].size(); ++use) {
      if (times_[side][use] > 0) uses.push_back(use);
    }
    std::ranges::stable_sort(uses, std::greater(), [&](std::size_t use) { return times_[side][use]; });
    return uses;
  }

  std::vector<Change> Tabulate(const UseRows& rows, std::size_t count) const {
    struct Cell {
      std::size_t load, step;
      int side;
      Nanos total;
    };
    std::vector<std::vector<Cell>> cells(count);
    for (std::size_t load = 0; load < loads_.size(); ++load) {
      for (const int side : {0, 1}) {
        for (std::size_t at = 0; at < loads_[load]->steps[side].size(); ++at) {
          const auto& [step, first_use, run, server] = loads_[load]->steps[side][at];
          for (const Digest::UseTime& time : step->uses) {
            cells[rows[side][first_use + time.use]].push_back({load, at, side, time.total});
          }
        }
      }
    }
    std::vector<Change> changes(count);
    std::vector<Sample> samples = empty_samples_;
    for (std::size_t row = 0; row < count; ++row) {
      if (cells[row].empty()) continue;
      for (std::size_t load = 0; load < loads_.size(); ++load) {
        for (const int side : {0, 1}) samples[load].values[side].assign(loads_[load]->steps[side].size(), 0);
      }
      for (const Cell& cell : cells[row]) samples[cell.load].values[cell.side][cell.step] += cell.total;
      changes[row] = Estimate(samples, Quantity::kKernel);
    }
    return changes;
  }

  const Both<Side>& sides_;
  const std::vector<const StepGroup*>& loads_;
  std::vector<Sample> empty_samples_;           // An empty sample for each load.
  Both<std::vector<double>> times_, launches_;  // The mean per step of each use.
};

template <typename Rows>
Rows RankByChange(Rows rows, Both<double> min_time) {
  std::erase_if(rows, [&](const auto& row) {
    const auto small = [&](int side) {
      return row.time[side] == 0 || static_cast<double>(row.time[side]) < min_time[side];
    };
    return small(0) && small(1);
  });
  const auto size = [](const auto& row) { return std::pair(std::abs(row.time.delta()), row.time.after); };
  std::ranges::stable_sort(rows, std::greater(), size);
  return rows;
}

}  // namespace

void CompareKernels(const Both<Side>& sides, const std::vector<const StepGroup*>& loads, double min_share,
                    StageChange& stage) {
  const KernelComparer comparer(sides, loads);
  stage.categories = RankByChange(comparer.Categories(), {});
  stage.roles = RankByChange(comparer.Roles(), {});
  Both<double> min_time;
  for (const CategoryChange& category : stage.categories) {
    for (const int side : {0, 1}) min_time[side] += min_share * static_cast<double>(category.time[side]);
  }
  stage.kernels = RankByChange(comparer.Kernels(), min_time);
  stage.operators = RankByChange(comparer.Operators(), min_time);
}

}  // namespace stepscope::diff
