#include "analysis/ranks/matched_groups.h"

#include <algorithm>
#include <functional>

#include "analysis/ranks/end_series.h"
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
      // If nothing suggests several groups and timing finds none, the members are assumed to be one group.
      if (!SplitIntoGroups(pool, pool.certain) && !pool.certain && !pool.spans_replicas) SplitIntoGroups(pool, true);
    }
    const auto rows = [](const MatchedGroup& group) { return group.instances() * group.members.size(); };
    std::ranges::stable_sort(result_.groups, std::greater(), rows);
    return std::move(result_);
  }

 private:
  EndSeries SeriesOf(const Pool::Member& member) const {
    const Digest& digest = *traces_[member.trace].second;
    std::vector<std::size_t> kinds;
    kinds.reserve(digest.kinds.size());
    for (const Digest::Kind& kind : digest.kinds) kinds.push_back(std::hash<std::string>{}(kind.signature));
    EndSeries series;
    series.reserve(member.collectives.size());
    for (const Row row : member.collectives) {
      const Digest::Collective& collective = digest.collectives[row];
      series.push_back({collective.end, collective.duration, kinds[collective.kind]});
    }
    return series;
  }

  // Returns true if it found any group.
  bool SplitIntoGroups(const Pool& pool, bool same_group) {
    const std::size_t before = result_.groups.size();
    std::vector<bool> taken(pool.members.size());
    for (std::size_t first = 0; first < pool.members.size(); ++first) {
      if (taken[first]) continue;
      const Pool::Member& leader = pool.members[first];
      MatchedGroup group{pool.basis, {{leader.trace, leader.collectives}}};
      EndSeries instances = SeriesOf(leader);
      for (std::size_t other = first + 1; other < pool.members.size(); ++other) {
        taken[other] = taken[other] || TryToJoin(pool.members[other], same_group, group, instances);
      }
      if (group.members.size() < 2) continue;
      std::ranges::sort(group.members, {}, &MatchedGroup::Member::trace);
      result_.groups.push_back(std::move(group));
    }
    return result_.groups.size() > before;
  }

  // `instances` is on the clock of the group's first member. It grows by the collectives that only the new member
  // recorded.
  bool TryToJoin(const Pool::Member& member, bool same_group, MatchedGroup& group, EndSeries& instances) {
    const EndSeries own = SeriesOf(member);
    const Clock leader = result_.clocks[group.members.front().trace], clock = result_.clocks[member.trace];
    Prior prior{same_group};
    if (leader.reference == clock.reference) prior.offset = clock.offset - leader.offset;
    const std::optional<Match> match = MatchSeries(instances, own, prior);
    if (!match) return false;
    group.paired += match->pairs.size();
    group.possible += match->possible;
    group.by_order |= match->by_order;

    std::vector<Row> rows(instances.size(), kNoRow);
    std::vector<Nanos> offsets;
    for (const auto& [instance, place] : match->pairs) {
      rows[instance] = member.collectives[place];
      offsets.push_back(own[place].end - instances[instance].end);
    }
    group.members.push_back({member.trace, std::move(rows)});
    const auto add = [&](std::size_t from, std::size_t to, Nanos offset, bool in_front) {
      EndSeries ends;
      std::vector<Row> added;
      for (std::size_t place = from; place < to; ++place) {
        const Nanos end = own[place].end - offset;
        if (in_front ? end >= instances.front().end : end <= instances.back().end) continue;
        ends.push_back({end, own[place].duration, own[place].kind});
        added.push_back(member.collectives[place]);
      }
      instances.insert(in_front ? instances.begin() : instances.end(), ends.begin(), ends.end());
      for (MatchedGroup::Member& each : group.members) {
        const auto at = each.rows.insert(in_front ? each.rows.begin() : each.rows.end(), added.size(), kNoRow);
        if (each.trace == member.trace) std::copy(added.begin(), added.end(), at);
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
