#include "analysis/ranks/imbalance.h"

#include <algorithm>
#include <string_view>
#include <unordered_map>

namespace stepscope::ranks {
namespace {

// An excess of less than one part in this many of the kernel's own time is noise.
constexpr Nanos kNoiseDivisor = 33;

// Returns, for each value, the median of all the others.
std::vector<Nanos> MediansOfOthers(const std::vector<Nanos>& values) {
  std::vector<Nanos> sorted = values;
  std::sort(sorted.begin(), sorted.end());
  std::vector<Nanos> medians;
  medians.reserve(values.size());
  for (const Nanos value : values) {
    const auto other = [&](std::size_t place) { return sorted[place] < value ? sorted[place] : sorted[place + 1]; };
    medians.push_back((other((values.size() - 2) / 2) + other((values.size() - 1) / 2)) / 2);
  }
  return medians;
}

class ContrastBuilder {
 public:
  explicit ContrastBuilder(const Traces& traces) : traces_(traces), claimed_(traces.size()) {
    std::unordered_map<std::string_view, std::size_t> ids;
    for (const auto& [id, digest] : traces) {
      std::vector<std::size_t>& own = ids_.emplace_back();
      for (const Digest::Kernel& kernel : digest->kernels) {
        own.push_back(ids.try_emplace(kernel.name, ids.size()).first->second);
        if (own.back() == kernels_.size()) kernels_.push_back(&kernel);
      }
    }
  }

  // A trace is compared only within the first group that it is in.
  void Add(const MatchedGroup& group) {
    const auto claimed = [&](const MatchedGroup::Member& member) { return claimed_[member.trace]; };
    if (std::all_of(group.members.begin(), group.members.end(), claimed)) return;
    // Two ranks' steps are the same step if they span the same instances.
    std::map<std::pair<std::size_t, std::size_t>, std::vector<RankStep>> same_steps;
    for (const auto& [trace, rows, lags] : group.members) {
      const Digest& digest = *traces_[trace].second;
      std::map<Row, std::pair<std::size_t, std::size_t>> spans;
      for (std::size_t instance = 0; instance < rows.size(); ++instance) {
        const Row step = rows[instance] == kNoRow ? kNoRow : digest.collectives[rows[instance]].step;
        if (step != kNoRow) spans.try_emplace(step, instance, instance).first->second.second = instance;
      }
      for (const auto& [step, span] : spans) {
        if (!digest.steps[step].incomplete) same_steps[span].push_back({trace, &digest.steps[step]});
      }
    }
    for (const auto& [span, seen] : same_steps) {
      if (seen.size() > 1) AddStep(seen);
    }
    for (const MatchedGroup::Member& member : group.members) claimed_[member.trace] = true;
  }

  Contrasts Finish() { return std::move(contrasts_); }

 private:
  struct RankStep {
    std::size_t trace = 0;
    const Digest::Step* step = nullptr;
  };

  void AddStep(const std::vector<RankStep>& seen) {
    std::vector<Contrast*> targets;
    std::vector<Nanos> compute, host_idle;
    std::map<std::size_t, std::vector<Nanos>> by_kernel;
    Contrast unused;
    for (const auto& [trace, step] : seen) {
      for (const auto& [kernel, total] : step->kernels) {
        by_kernel.try_emplace(ids_[trace][kernel], seen.size()).first->second[targets.size()] = total;
      }
      compute.push_back(step->compute);
      host_idle.push_back(step->host_idle);
      targets.push_back(claimed_[trace] ? &unused : &contrasts_[{traces_[trace].first.rank, step->stage}]);
      ++targets.back()->steps;
      targets.back()->kernels.resize(kernels_.size());
    }
    const auto add = [&](const std::vector<Nanos>& values, auto pair_of) {
      const std::vector<Nanos> others = MediansOfOthers(values);
      for (std::size_t i = 0; i < values.size(); ++i) {
        Contrast::Pair& pair = *pair_of(*targets[i]);
        pair.own += values[i];
        pair.others += others[i];
      }
    };
    add(compute, [](Contrast& contrast) { return &contrast.compute; });
    add(host_idle, [](Contrast& contrast) { return &contrast.host_idle; });
    for (const auto& entry : by_kernel) {
      add(entry.second, [&](Contrast& contrast) {
        contrast.kernels[entry.first].kernel = kernels_[entry.first];
        return &contrast.kernels[entry.first];
      });
    }
  }

  const Traces& traces_;
  std::vector<bool> claimed_;
  std::vector<std::vector<std::size_t>> ids_;  // For each trace, its kernels' indices in `kernels_`.
  std::vector<const Digest::Kernel*> kernels_;
  Contrasts contrasts_;
};

}  // namespace

Contrasts ContrastRanks(const Traces& traces, const std::vector<MatchedGroup>& matched) {
  ContrastBuilder builder(traces);
  for (const MatchedGroup& group : matched) builder.Add(group);
  return builder.Finish();
}

std::vector<Imbalance> SlowerKernels(const Contrasts::value_type& contrast) {
  const auto& [key, totals] = contrast;
  std::vector<Imbalance> rows;
  for (const Contrast::KernelPair& pair : totals.kernels) {
    if (pair.own - pair.others <= pair.own / kNoiseDivisor) continue;
    rows.push_back({pair.kernel->name, pair.kernel->label, pair.kernel->category, key.second, key.first,
                    pair.own / totals.steps, pair.others / totals.steps});
  }
  std::ranges::stable_sort(rows, std::greater(), &Imbalance::excess);
  return rows;
}

std::vector<Imbalance> LargestImbalances(const Contrasts& contrasts) {
  std::map<std::pair<Stage, std::string>, Imbalance> largest;
  for (const auto& contrast : contrasts) {
    for (Imbalance& row : SlowerKernels(contrast)) {
      Imbalance& kept = largest[{row.stage, row.name}];
      if (row.excess() >= kept.excess()) kept = std::move(row);
    }
  }
  std::vector<Imbalance> rows;
  rows.reserve(largest.size());
  for (auto& [key, row] : largest) rows.push_back(std::move(row));
  std::ranges::stable_sort(rows, std::greater(), &Imbalance::excess);
  return rows;
}

}  // namespace stepscope::ranks
