#pragma once

#include <cstddef>
#include <optional>
#include <utility>
#include <vector>

#include "base/core/units.h"

// Pairs the collectives of two ranks whose clocks may differ and whose recordings may cover different steps.
//
// The members of a collective run it in the same order and at the same time, so the i-th launch of one rank overlaps
// the i-th of the other. If that holds on the clocks as they are, nothing more is needed. Otherwise several anchors are
// tried, each a guess that two launches are the same collective. From an anchor it walks in both directions, pairing
// launches that overlap and following the clocks' drift. Regular steps overlap at many offsets, so the anchor whose
// pairs end closest together wins. If too few overlap, known partners that ran the same sequence are paired by order.
namespace stepscope::ranks {

struct Launch {
  Nanos end = 0;
  Nanos duration = 0;
  std::size_t kind = 0;        // Only equal kinds match.
  bool ends_together = false;  // No member can finish much before the others, as in an all-reduce.
};
using Series = std::vector<Launch>;  // In order of end, and never empty.

struct Match {
  std::vector<std::pair<std::size_t, std::size_t>> pairs;  // Indices into the two series, in rising order.
  std::size_t possible = 0;  // The number of pairs that the time recorded by both could hold.
  bool by_order = false;     // The launches did not overlap, so only their order was used.
};

struct Prior {
  bool same_group = false;      // The two ranks are known to be partners.
  std::optional<Nanos> offset;  // The second clock minus the first, from other collectives.
};

// Returns nothing if the two series do not match. Runs in time proportional to their lengths.
std::optional<Match> MatchSeries(const Series& a, const Series& b, const Prior& prior);

// Returns, for each pair, how much later the launch in `b` ended than the one in `a`, once the clocks are aligned. The
// result is empty if they all end together, or if the pairs are too few or too loose to align the clocks.
std::vector<Nanos> EndLags(const Series& a, const Series& b, const Match& match);

}  // namespace stepscope::ranks
