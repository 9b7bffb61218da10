#pragma once

#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "trace/timeline/timeline.h"

// What the HTML page needs of a trace beyond the JSON reports. It owns its data, since the trace is freed before the
// page is written.
namespace stepscope::html {

using model::kNoRow;
using model::NameId;
using model::Row;
using timeline::Stage;

// A kernel, as launched from one place.
struct Origin {
  NameId name{}, label{}, operator_name{}, module{}, location{};
  Row stack = kNoRow;
  catalog::Category category = catalog::Category::kOther;
  timeline::Attribution attribution = timeline::Attribution::kNone;
  bool in_graph = false;
  bool shapes_apply = false;
};

enum class LaneKind : std::uint8_t { kRanges, kPython, kOperators, kCalls, kStream, kIdle };
constexpr auto NamesOf(LaneKind) {
  using enum LaneKind;
  return std::to_array<Named<LaneKind>>({{kRanges, "ranges"},
                                         {kPython, "python"},
                                         {kOperators, "operators"},
                                         {kCalls, "calls"},
                                         {kStream, "stream"},
                                         {kIdle, "idle"}});
}

struct Bar {
  Nanos start = 0, duration = 0;
  Row what = 0;  // In a stream, an origin; else a name, which in the idle lane is the cause's.
  // Of a stream's bars only.
  std::uint32_t count = 1;  // Above 1, neighbours were merged, and `what` is the longest one's.
  Nanos queued = 0;         // From the start of its launch to its own; 0 where that is not known.
  bool in_step = false;

  Nanos end() const { return start + duration; }
};

struct Lane {
  LaneKind kind = LaneKind::kStream;
  std::string title;      // Of its thread or stream.
  std::vector<Bar> bars;  // In order of start, outer ones first.
};

// All that happened around one step, on the file's own clock.
struct Excerpt {
  Row step = 0;
  std::size_t ordinal = 0;  // Among its stage's steps.
  Stage stage = Stage::kOther;
  Nanos start = 0, end = 0, period = 0;  // The step's.
  Nanos stage_period = 0;
  Nanos from = 0, to = 0;  // What the lanes cover.
  std::vector<Lane> lanes;
  std::size_t dropped = 0;  // Bars that were left out or merged.

  std::size_t size() const;
};

// GPU time by path, with kernels as leaves. A parent comes before its children.
struct FlameNode {
  Row parent = kNoRow;
  NameId name{};
  std::optional<catalog::Category> category;  // Of a kernel.
  Nanos total = 0;
};

struct StageFlames {
  Stage stage = Stage::kOther;
  std::vector<FlameNode> by_module, by_stack;
};

struct Detail {
  timeline::CallTree tree;  // Holds every name too.
  std::vector<Origin> origins;
  std::vector<Excerpt> excerpts;
  std::vector<StageFlames> flames;
  Nanos base_time = 0;
  bool stepless = false;  // The one excerpt is the whole recording.
};

// The most bars that one excerpt keeps: a step of 100,000 kernels stays whole.
inline constexpr std::size_t kMostBars = 170'000;

// Ranks are read apart, yet must keep the same steps: of each stage, evenly spaced ones and the slowest.
void AddExcerpts(const timeline::Timeline& timeline, Detail& detail);
void AddFlames(const timeline::Timeline& timeline, Detail& detail);
Detail MakeDetail(const timeline::Timeline& timeline);

// Leaves at most `most` bars: the shortest host spans and gaps go, and short neighbours on a stream are merged.
void Thin(Excerpt& excerpt, std::size_t most);
// Leaves the `most` largest nodes. A parent keeps the time of the children that go.
void Prune(std::vector<FlameNode>& nodes, std::size_t most);

}  // namespace stepscope::html
