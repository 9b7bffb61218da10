#include "analysis/ranks/teams.h"

#include <algorithm>
#include <functional>

#include "analysis/ranks/groups.h"
#include "analysis/ranks/rhythm.h"
#include "base/core/statistics.h"

namespace stepscope::ranks {
namespace {

// The offset is that at the start of the recording, before drift adds to it.
constexpr std::size_t kPairsForOffset = 33;

class TeamBuilder {
 public:
  explicit TeamBuilder(const Traces& traces) : traces_(traces) {
    for (std::size_t trace = 0; trace < traces.size(); ++trace) result_.clocks.push_back({trace});
  }

  Teams Build() {
    for (Pool& pool : FindPools(traces_)) {
      std::stable_sort(pool.members.begin(), pool.members.end(),
                       [](const auto& a, const auto& b) { return a.collectives.size() > b.collectives.size(); });
      // Where nothing suggests several groups and timing finds none, they are taken for one.
      if (!Divide(pool, pool.certain) && !pool.certain && !pool.spans_replicas) Divide(pool, true);
    }
    std::stable_sort(result_.teams.begin(), result_.teams.end(), [](const Team& a, const Team& b) {
      return a.meetings() * a.members.size() > b.meetings() * b.members.size();
    });
    return std::move(result_);
  }

 private:
  Rhythm RhythmOf(const Pool::Member& member) const {
    const Digest& digest = *traces_[member.trace].second;
    std::vector<std::size_t> kinds;
    kinds.reserve(digest.kinds.size());
    for (const Digest::Kind& kind : digest.kinds) kinds.push_back(std::hash<std::string>{}(kind.signature));
    Rhythm rhythm;
    rhythm.reserve(member.collectives.size());
    for (const Row row : member.collectives) {
      const Digest::Collective& collective = digest.collectives[row];
      rhythm.push_back({collective.end, collective.duration, kinds[collective.kind]});
    }
    return rhythm;
  }

  // Whether it found any team.
  bool Divide(const Pool& pool, bool same_group) {
    const std::size_t before = result_.teams.size();
    std::vector<bool> taken(pool.members.size());
    for (std::size_t first = 0; first < pool.members.size(); ++first) {
      if (taken[first]) continue;
      const Pool::Member& leader = pool.members[first];
      Team team{pool.basis, {{leader.trace, leader.collectives}}};
      Rhythm meetings = RhythmOf(leader);
      for (std::size_t other = first + 1; other < pool.members.size(); ++other) {
        taken[other] = taken[other] || TryToSeat(pool.members[other], same_group, team, meetings);
      }
      if (team.members.size() < 2) continue;
      std::sort(team.members.begin(), team.members.end(), [](auto& a, auto& b) { return a.trace < b.trace; });
      result_.teams.push_back(std::move(team));
    }
    return result_.teams.size() > before;
  }

  // `meetings` is on the clock of the team's first member, and grows by what only the newcomer recorded.
  bool TryToSeat(const Pool::Member& member, bool same_group, Team& team, Rhythm& meetings) {
    const Rhythm own = RhythmOf(member);
    const Clock leader = result_.clocks[team.members.front().trace], clock = result_.clocks[member.trace];
    Prior prior{same_group};
    if (leader.reference == clock.reference) prior.offset = clock.offset - leader.offset;
    const std::optional<Match> match = MatchRhythms(meetings, own, prior);
    if (!match) return false;
    team.paired += match->pairs.size();
    team.possible += match->possible;
    team.by_order |= match->by_order;

    std::vector<Row> seats(meetings.size(), kNoRow);
    std::vector<Nanos> offsets;
    for (const auto& [meeting, place] : match->pairs) {
      seats[meeting] = member.collectives[place];
      offsets.push_back(own[place].end - meetings[meeting].end);
    }
    team.members.push_back({member.trace, std::move(seats)});
    const auto add = [&](std::size_t from, std::size_t to, Nanos offset, bool in_front) {
      Rhythm beats;
      std::vector<Row> rows;
      for (std::size_t place = from; place < to; ++place) {
        const Nanos end = own[place].end - offset;
        if (in_front ? end >= meetings.front().end : end <= meetings.back().end) continue;
        beats.push_back({end, own[place].duration, own[place].kind});
        rows.push_back(member.collectives[place]);
      }
      meetings.insert(in_front ? meetings.begin() : meetings.end(), beats.begin(), beats.end());
      for (Team::Member& each : team.members) {
        const auto at = each.seats.insert(in_front ? each.seats.begin() : each.seats.end(), rows.size(), kNoRow);
        if (each.trace == member.trace) std::copy(rows.begin(), rows.end(), at);
      }
    };
    add(match->pairs.back().second + 1, own.size(), offsets.back(), false);
    add(0, match->pairs.front().second, offsets.front(), true);

    offsets.resize(std::min(offsets.size(), kPairsForOffset));
    if (!prior.offset && !match->by_order) Tie(leader, clock, Median(offsets));
    return true;
  }

  // The second clock is `offset` ahead of the first.
  void Tie(Clock first, Clock second, Nanos offset) {
    if (second.reference < first.reference) return Tie(second, first, -offset);
    for (Clock& clock : result_.clocks) {
      if (clock.reference != second.reference) continue;
      clock = {first.reference, clock.offset - second.offset + offset + first.offset};
    }
  }

  const Traces& traces_;
  Teams result_;
};

}  // namespace

Teams FormTeams(const Traces& traces) { return TeamBuilder(traces).Build(); }

}  // namespace stepscope::ranks
