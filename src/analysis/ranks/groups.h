#pragma once

#include <string>
#include <vector>

#include "analysis/ranks/ranks.h"

namespace stepscope::ranks {

// Collectives that may be matched with each other, and with no others.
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

// The pools of at least two traces; the one with most collectives first.
std::vector<Pool> FindPools(const Traces& traces);

}  // namespace stepscope::ranks
