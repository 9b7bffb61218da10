#include <algorithm>
#include <functional>
#include <initializer_list>

#include "report/html/detail.h"

namespace stepscope::html {
namespace {

using Lanes = std::vector<Lane*>;

std::size_t CountBars(const Lanes& lanes) {
  std::size_t count = 0;
  for (const Lane* lane : lanes) count += lane->bars.size();
  return count;
}

// Tells whether each of `values` is among the `limit` largest. Each must be asked once, and ties go to the first asked.
class LargestFilter {
 public:
  LargestFilter(std::vector<Nanos> values, std::size_t limit) {
    if (values.size() <= limit) return;
    const auto cut = values.begin() + static_cast<std::ptrdiff_t>(limit);
    std::nth_element(values.begin(), cut, values.end(), std::greater());
    threshold_ = *cut;
    ties_ = std::count(values.begin(), cut, threshold_);
  }
  bool Has(Nanos value) { return value > threshold_ || (value == threshold_ && ties_-- > 0); }

 private:
  Nanos threshold_ = INT64_MIN;
  std::ptrdiff_t ties_ = 0;
};

void KeepLongest(const Lanes& lanes, std::size_t limit) {
  std::vector<Nanos> durations;
  for (const Lane* lane : lanes) {
    for (const Bar& bar : lane->bars) durations.push_back(bar.duration);
  }
  LargestFilter longest(std::move(durations), limit);
  for (Lane* lane : lanes) std::erase_if(lane->bars, [&](const Bar& bar) { return !longest.Has(bar.duration); });
}

// A merged bar is never longer than `grain`, so it cannot hide a gap or a kernel of that length.
void MergeNeighbours(std::vector<Bar>& bars, Nanos grain) {
  std::vector<Bar> merged;
  Nanos longest = 0;
  for (const Bar& bar : bars) {
    Bar* last = merged.empty() ? nullptr : &merged.back();
    if (last == nullptr || last->in_step != bar.in_step || std::max(last->end(), bar.end()) - last->start > grain) {
      merged.push_back(bar);
      longest = bar.duration;
      continue;
    }
    last->duration = std::max(last->end(), bar.end()) - last->start;
    last->count += bar.count;
    if (bar.duration > longest) last->what = bar.what;
    longest = std::max(longest, bar.duration);
  }
  bars = std::move(merged);
}

}  // namespace

std::size_t Excerpt::size() const {
  std::size_t count = 0;
  for (const Lane& lane : lanes) count += lane.bars.size();
  return count;
}

void ReduceBars(Excerpt& excerpt, std::size_t limit) {
  const std::size_t before = excerpt.size();
  if (before <= limit) return;
  const auto of_kinds = [&](std::initializer_list<LaneKind> kinds) {
    Lanes lanes;
    for (Lane& lane : excerpt.lanes) {
      if (std::count(kinds.begin(), kinds.end(), lane.kind) > 0) lanes.push_back(&lane);
    }
    return lanes;
  };
  const Lanes streams = of_kinds({LaneKind::kStream});
  const Lanes idle = of_kinds({LaneKind::kIdle});
  const Lanes calls = of_kinds({LaneKind::kCalls});
  const Lanes host = of_kinds({LaneKind::kRanges, LaneKind::kPython, LaneKind::kOperators});

  const std::size_t for_streams = limit - std::min(before - CountBars(streams), limit * 2 / 5);
  const Nanos length = excerpt.to - excerpt.from;
  for (Nanos grain = length / static_cast<Nanos>(limit * 8 + 1) + 1; CountBars(streams) > for_streams && grain < length;
       grain += grain / 2 + 1) {
    for (Lane* lane : streams) MergeNeighbours(lane->bars, grain);
  }
  KeepLongest(streams, for_streams);  // This drops bars only if there are more streams than bars allowed.

  // Each kind of lane gets a share of what is left, plus whatever the later kinds do not need.
  std::size_t left = limit - CountBars(streams);
  KeepLongest(idle, left - std::min(CountBars(calls) + CountBars(host), left * 3 / 4));
  left -= CountBars(idle);
  KeepLongest(calls, left - std::min(CountBars(host), left * 2 / 3));
  KeepLongest(host, left - CountBars(calls));
  std::erase_if(excerpt.lanes, [](const Lane& lane) { return lane.bars.empty(); });
  for (Lane& lane : excerpt.lanes) lane.bars.shrink_to_fit();
  excerpt.dropped += before - excerpt.size();
}

void PruneFlame(std::vector<FlameNode>& nodes, std::size_t limit) {
  std::vector<Nanos> totals;
  totals.reserve(nodes.size());
  for (const FlameNode& node : nodes) totals.push_back(node.total);
  // A parent is at least as large as its child and is asked first, so it is kept whenever the child is.
  LargestFilter largest(std::move(totals), limit);
  std::vector<Row> rows(nodes.size(), kNoRow);
  std::vector<FlameNode> kept;
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    if (!largest.Has(nodes[i].total)) continue;
    rows[i] = kept.size();
    kept.push_back(nodes[i]);
    if (nodes[i].parent != kNoRow) kept.back().parent = rows[nodes[i].parent];
  }
  nodes = std::move(kept);
}

}  // namespace stepscope::html
