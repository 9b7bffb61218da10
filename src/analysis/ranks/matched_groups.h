#pragma once

#include <string>
#include <vector>

#include "analysis/ranks/ranks.h"

namespace stepscope::ranks {

// A set of collectives that may be matched with each other, and with no others. It is formed from the collectives'
// arguments, the file names or the process groups, and never spans two recordings.
struct Pool {
  struct Member {
    std::size_t trace = 0;
    std::vector<Row> collectives;  // In order of end.
  };
  std::string basis;
  bool certain = false;  // It is one group. Otherwise it may hold several, which only timing tells apart.
  bool spans_replicas = false;
  std::vector<Member> members;
};

// Returns the pools that have at least two traces, with the most collectives first.
std::vector<Pool> FindPools(const Traces& traces);

// Traces that ran the same collectives. An instance is one collective, as seen by all of them.
struct MatchedGroup {
  struct Member {
    std::size_t trace = 0;
    std::vector<Row> rows;  // The trace's own collective for each instance in order of time, or kNoRow.
    // For each instance, how much later it ended here than on the rank that began the group. Empty means no later.
    std::vector<Nanos> lags;
  };
  std::string basis;
  std::vector<Member> members;
  std::size_t paired = 0, possible = 0;  // Counts of collectives, summed over all members but the first.
  bool by_order = false;

  std::size_t instances() const { return members.front().rows.size(); }
};

// A trace's clock is `offset` ahead of that of the trace `reference`.
struct Clock {
  std::size_t reference = 0;
  Nanos offset = 0;
};

struct Matching {
  std::vector<MatchedGroup> groups;  // The one with the most rows comes first.
  std::vector<Clock> clocks;         // One for each trace. The reference is the first trace that collectives tie it to.
};

// Divides each pool into groups: the member with the most collectives starts a group, and each other member joins if
// MatchSeries pairs its collectives with the group's. Each match also gives the offset between two clocks.
Matching MatchGroups(const Traces& traces);

}  // namespace stepscope::ranks
