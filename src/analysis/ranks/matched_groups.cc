#include "analysis/ranks/matched_groups.h"

#include <algorithm>
#include <functional>
#include <span>

#include "analysis/ranks/pairing.h"
#include "base/core/statistics.h"

namespace stepscope::ranks {
namespace {

// The offset is measured on the first pairs only, before drift adds to it.
constexpr std::size_t kPairsForOffset = 33;

class GroupMatcher {
 public:
  explicit GroupMatcher(const Traces& traces) : traces_(traces) {
    for (std::size_t trace = 0; trace < traces.size(); ++trace) result_.clocks.push_back({trace});
  }

  Matching Build() {
    for (Pool& pool : FindPools(traces_)) {
      std::ranges::stable_sort(pool.members, std::greater(), [](auto& member) { return member.collectives.size(); });
      const std::size_t before = result_.groups.size();
      const std::vector<Clock> clocks = result_.clocks;
      SplitIntoGroups(pool, pool.certain);
      if (pool.certain || pool.spans_replicas || IsPlausibleSplit(pool, before)) continue;
      // Nothing suggests several groups, and timing shows none, so the members are assumed to be one group.
      result_.groups.resize(before);
      result_.clocks = clocks;
      SplitIntoGroups(pool, true);
    }
    const auto rows = [](const MatchedGroup& group) { return group.instances() * group.members.size(); };
    std::ranges::stable_sort(result_.groups, std::greater(), rows);
    return std::move(result_);
  }

 private:
  // Parallel groups are of one size and hold every rank, so with all ranks present any other split is due to chance.
  bool IsPlausibleSplit(const Pool& pool, std::size_t first_group) const {
    const auto groups = std::span(result_.groups).subspan(first_group);
    if (groups.empty()) return false;
    if (traces_[pool.members.front().trace].first.world_size != std::ssize(pool.members)) return true;
    return std::ranges::all_of(
        groups, [&](const MatchedGroup& group) { return group.members.size() * groups.size() == pool.members.size(); });
  }

  Series SeriesOf(const Pool::Member& member) const {
    const Digest& digest = *traces_[member.trace].second;
    std::vector<std::size_t> kinds;
    kinds.reserve(digest.kinds.size());
    for (const Digest::Kind& kind : digest.kinds) kinds.push_back(std::hash<std::string>{}(kind.signature));
    Series series;
    series.reserve(member.collectives.size());
    for (const Row row : member.collectives) {
      const Digest::Collective& collective = digest.collectives[row];
      const bool ends_together = digest.kinds[collective.kind].type == CollectiveType::kAllReduce;
      series.push_back({collective.end, collective.duration, kinds[collective.kind], ends_together});
    }
    return series;
  }

  void SplitIntoGroups(const Pool& pool, bool same_group) {
    std::vector<bool> taken(pool.members.size());
    for (std::size_t first = 0; first < pool.members.size(); ++first) {
      if (taken[first]) continue;
      const Pool::Member& leader = pool.members[first];
      MatchedGroup group{pool.basis, {{leader.trace, leader.collectives}}};
      Series instances = SeriesOf(leader);
      for (std::size_t other = first + 1; other < pool.members.size(); ++other) {
        taken[other] = taken[other] || TryToJoin(pool.members[other], same_group, group, instances);
      }
      if (group.members.size() < 2) continue;
      std::ranges::sort(group.members, {}, &MatchedGroup::Member::trace);
      result_.groups.push_back(std::move(group));
    }
  }

  // `instances` is on the clock of the group's first member. It grows by the collectives that only the new member
  // recorded.
  bool TryToJoin(const Pool::Member& member, bool same_group, MatchedGroup& group, Series& instances) {
    const Series own = SeriesOf(member);
    const Clock leader = result_.clocks[group.members.front().trace], clock = result_.clocks[member.trace];
    Prior prior{same_group};
    if (leader.reference == clock.reference) prior.offset = clock.offset - leader.offset;
    const std::optional<Match> match = MatchSeries(instances, own, prior);
    if (!match) return false;
    group.paired += match->pairs.size();
    group.possible += match->possible;
    group.by_order |= match->by_order;

    std::vector<Row> rows(instances.size(), kNoRow);
    const std::vector<Nanos> pair_lags = EndLags(instances, own, *match);
    std::vector<Nanos> offsets, lags(pair_lags.empty() ? 0 : instances.size());
    for (const auto& [instance, place] : match->pairs) {
      if (!lags.empty()) lags[instance] = pair_lags[offsets.size()];
      rows[instance] = member.collectives[place];
      offsets.push_back(own[place].end - instances[instance].end);
    }
    group.members.push_back({member.trace, std::move(rows), std::move(lags)});
    const auto add = [&](std::size_t from, std::size_t to, Nanos offset, bool in_front) {
      Series ends;
      std::vector<Row> added;
      for (std::size_t place = from; place < to; ++place) {
        const Nanos end = own[place].end - offset;
        if (in_front ? end >= instances.front().end : end <= instances.back().end) continue;
        ends.emplace_back(own[place]).end = end;
        added.push_back(member.collectives[place]);
      }
      instances.insert(in_front ? instances.begin() : instances.end(), ends.begin(), ends.end());
      for (MatchedGroup::Member& each : group.members) {
        const auto at = each.rows.insert(in_front ? each.rows.begin() : each.rows.end(), added.size(), kNoRow);
        if (each.trace == member.trace) std::copy(added.begin(), added.end(), at);
        if (!each.lags.empty()) each.lags.insert(in_front ? each.lags.begin() : each.lags.end(), added.size(), 0);
      }
    };
    add(match->pairs.back().second + 1, own.size(), offsets.back(), false);
    add(0, match->pairs.front().second, offsets.front(), true);

    offsets.resize(std::min(offsets.size(), kPairsForOffset));
    if (!prior.offset && !match->by_order) LinkClocks(leader, clock, Median(offsets));
    return true;
  }

  // Records that the second clock is `offset` ahead of the first.
  void LinkClocks(Clock first, Clock second, Nanos offset) {
    if (second.reference < first.reference) return LinkClocks(second, first, -offset);
    for (Clock& clock : result_.clocks) {
      if (clock.reference != second.reference) continue;
      clock = {first.reference, clock.offset - second.offset + offset + first.offset};
    }
  }

  const Traces& traces_;
  Matching result_;
};

}  // namespace

Matching MatchGroups(const Traces& traces) { return GroupMatcher(traces).Build(); }

}  // namespace stepscope::ranks
