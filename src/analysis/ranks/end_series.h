#pragma once

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "base/core/units.h"

// Matches two ranks' collectives. Members finish together, so their ends form the same pattern on both clocks, and its
// small irregularities tell one step from the next.
namespace stepscope::ranks {

struct End {
  Nanos end = 0;
  Nanos duration = 0;
  std::size_t kind = 0;  // Only equal kinds match.
};
using EndSeries = std::vector<End>;  // In order of end, and never empty.

struct Match {
  std::vector<std::pair<std::size_t, std::size_t>> pairs;  // Places in the two series, rising.
  std::size_t possible = 0;  // How many pairs there could be in the time that both recorded.
  bool by_order = false;     // The ends do not agree.
};

struct Prior {
  bool same_group = false;      // They are known to be partners.
  std::optional<Nanos> offset;  // Of the second clock against the first, from other collectives.
};

// Nothing where they do not keep time with each other. Takes time in proportion to their lengths.
std::optional<Match> MatchSeries(const EndSeries& a, const EndSeries& b, const Prior& prior);

}  // namespace stepscope::ranks
