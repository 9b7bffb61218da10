#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analysis/ranks/ranks.h"

namespace stepscope::ranks {

// Traces that ran the same collectives. A meeting is one collective, as all of them saw it.
struct Team {
  struct Member {
    std::size_t trace = 0;
    std::vector<Row> seats;  // For each meeting, in order of time, its own collective or kNoRow.
  };
  std::string basis;
  std::vector<Member> members;
  std::size_t paired = 0, possible = 0;  // Collectives, summed over all members but the first.
  bool by_order = false;

  std::size_t meetings() const { return members.front().seats.size(); }
};

// A trace's clock is `offset` ahead of that of the trace `reference`.
struct Clock {
  std::size_t reference = 0;
  Nanos offset = 0;
};

struct Teams {
  std::vector<Team> teams;    // The one with most seats first.
  std::vector<Clock> clocks;  // For each trace. The reference is the first trace that collectives tie it to.
};

Teams FormTeams(const Traces& traces);

}  // namespace stepscope::ranks
