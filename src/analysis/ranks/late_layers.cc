#include "analysis/ranks/late_layers.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "base/core/statistics.h"

namespace stepscope::ranks {
namespace {

// One layer's totals. The vectors have an entry for each member of the group.
struct LayerSums {
  std::vector<Nanos> wait, experts;
  std::set<std::pair<std::size_t, Row>> steps;  // The first member's trace and step.
};

Nanos MedianWithout(std::vector<Nanos> values, std::ptrdiff_t index) {
  values.erase(values.begin() + index);
  return Median(std::move(values));
}

}  // namespace

std::vector<LateLayer> FindLateLayers(const Traces& traces, const std::vector<MatchedGroup>& matched,
                                      const std::vector<Waits>& waits) {
  std::map<Stage, std::map<std::vector<int>, std::map<Row, LayerSums>>> sums;
  for (const MatchedGroup& group : matched) {
    std::vector<int> ranks;
    ranks.reserve(group.members.size());
    for (const MatchedGroup::Member& member : group.members) ranks.push_back(traces[member.trace].first.rank);
    const MatchedGroup::Member& first = group.members.front();
    const Digest& digest = *traces[first.trace].second;
    for (std::size_t instance = 0; instance < group.instances(); ++instance) {
      if (std::ranges::any_of(group.members, [&](auto& member) { return member.rows[instance] == kNoRow; })) continue;
      const Digest::Collective& collective = digest.collectives[first.rows[instance]];
      if (collective.layer == kNoRow || collective.step == kNoRow) continue;
      LayerSums& layer = sums[digest.steps[collective.step].stage][ranks][collective.layer];
      layer.wait.resize(ranks.size());
      layer.experts.resize(ranks.size());
      layer.steps.emplace(first.trace, collective.step);
      for (std::size_t i = 0; i < ranks.size(); ++i) {
        const auto& [trace, rows, lags] = group.members[i];
        layer.wait[i] += waits[trace].entries[rows[instance]].wait;
        layer.experts[i] += traces[trace].second->collectives[rows[instance]].experts;
      }
    }
  }
  std::vector<LateLayer> result;
  for (const auto& [stage, groups] : sums) {
    for (const auto& [ranks, layers] : groups) {
      for (const auto& [number, layer] : layers) {
        const std::ptrdiff_t late = std::ranges::min_element(layer.wait) - layer.wait.begin();
        const std::int64_t steps = std::ssize(layer.steps);
        result.push_back({stage, static_cast<int>(number), ranks[late],
                          (MedianWithout(layer.wait, late) - layer.wait[late]) / steps, layer.experts[late] / steps,
                          MedianWithout(layer.experts, late) / steps});
      }
    }
  }
  return result;
}

}  // namespace stepscope::ranks
