#pragma once

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "base/core/units.h"

// Pairs the collectives of two ranks whose clocks may differ and whose recordings may cover different steps.
//
// It assumes that the members of a collective finish together, so that their end times form the same pattern on both
// clocks, and that small irregularities in the pattern tell one step from the next. It tries several anchors, each a
// guess that two ends are the same collective. From an anchor it walks in both directions, pairing ends that agree and
// following the clocks' drift. The anchor whose pairs agree most closely wins. If too few ends agree, known partners
// that ran the same sequence are paired by order.
namespace stepscope::ranks {

struct End {
  Nanos end = 0;
  Nanos duration = 0;
  std::size_t kind = 0;  // Only equal kinds match.
};
using EndSeries = std::vector<End>;  // In order of end, and never empty.

struct Match {
  std::vector<std::pair<std::size_t, std::size_t>> pairs;  // Indices into the two series, in rising order.
  std::size_t possible = 0;  // The number of pairs that the time recorded by both could hold.
  bool by_order = false;     // The end times did not agree, so order was used.
};

struct Prior {
  bool same_group = false;      // The two ranks are known to be partners.
  std::optional<Nanos> offset;  // The second clock minus the first, from other collectives.
};

// Returns nothing if the two series do not match. Runs in time proportional to their lengths.
std::optional<Match> MatchSeries(const EndSeries& a, const EndSeries& b, const Prior& prior);

}  // namespace stepscope::ranks
