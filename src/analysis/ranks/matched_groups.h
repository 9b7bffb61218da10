#pragma once

#include <string>
#include <vector>

#include "analysis/ranks/ranks.h"

namespace stepscope::ranks {

// Traces that ran the same collectives. An instance is one collective, as all of them saw it.
struct MatchedGroup {
  struct Member {
    std::size_t trace = 0;
    std::vector<Row> rows;  // For each instance, in order of time, its own collective or kNoRow.
  };
  std::string basis;
  std::vector<Member> members;
  std::size_t paired = 0, possible = 0;  // Collectives, summed over all members but the first.
  bool by_order = false;

  std::size_t instances() const { return members.front().rows.size(); }
};

// A trace's clock is `offset` ahead of that of the trace `reference`.
struct Clock {
  std::size_t reference = 0;
  Nanos offset = 0;
};

struct Matching {
  std::vector<MatchedGroup> groups;  // The one with most rows first.
  std::vector<Clock> clocks;         // For each trace. The reference is the first trace that collectives tie it to.
};

Matching MatchGroups(const Traces& traces);

}  // namespace stepscope::ranks
