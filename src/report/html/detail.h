#pragma once

#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "trace/timeline/timeline.h"

// What the HTML page needs of a trace beyond the JSON reports. It owns its data, because the trace is freed before the
// page is written.
namespace stepscope::html {

using model::kNoRow, model::NameId, model::Row, timeline::Stage;

// A kernel together with the place from which it was launched.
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
  Row what = 0;  // An index into Detail::origins in a stream, the cause's name in the idle lane, and otherwise a name.
  // These are set only in a stream.
  std::uint32_t count = 1;  // If it is above 1, neighbours were merged, and `what` belongs to the longest.
  Nanos queued = 0;         // The time from the start of its launch to its own start, or 0 if that is not known.
  bool in_step = false;

  Nanos end() const { return start + duration; }
};

struct Lane {
  LaneKind kind = LaneKind::kStream;
  std::string title;      // The name of its thread or stream.
  std::vector<Bar> bars;  // In order of start, outer ones first.
};

// Everything that happened around one step, on the file's own clock.
struct Excerpt {
  Row step = 0;
  std::size_t ordinal = 0;  // Its number among the steps of its stage.
  Stage stage = Stage::kOther;
  Nanos start = 0, end = 0, period = 0;  // These belong to the step.
  Nanos stage_period = 0;
  Nanos from = 0, to = 0;  // The time that the lanes cover.
  std::vector<Lane> lanes;
  std::size_t dropped = 0;  // The number of bars that were left out or merged.

  std::size_t size() const;
};

// A flame graph is a tree of GPU time with kernels as its leaves. A parent comes before its children.
struct FlameNode {
  Row parent = kNoRow;
  NameId name{};
  std::optional<catalog::Category> category;  // Set only for a kernel.
  Nanos total = 0;
};

struct StageFlames {
  Stage stage = Stage::kOther;
  std::vector<FlameNode> by_module, by_stack;
};

struct Detail {
  timeline::CallTree tree;  // It also holds every name.
  std::vector<Origin> origins;
  std::vector<Excerpt> excerpts;
  std::vector<StageFlames> flames;
  Nanos base_time = 0;
  bool stepless = false;  // No steps were found, so the only excerpt is the whole recording.
};

// An excerpt keeps at most this many bars, which leaves a step of 100,000 kernels whole.
inline constexpr std::size_t kMaxBars = 170'000;

// Keeps evenly spaced steps of each stage, so that ranks that are read separately keep the same ones, and the slowest.
Detail MakeDetail(const timeline::Timeline& timeline);
void AddFlames(const timeline::Timeline& timeline, Detail& detail);

// Keeps at most `limit` bars. It drops the shortest host spans and gaps, and merges short neighbours on a stream.
void ReduceBars(Excerpt& excerpt, std::size_t limit);
// Keeps the `limit` largest nodes. A parent still includes the time of the children that are dropped.
void PruneFlame(std::vector<FlameNode>& nodes, std::size_t limit);

}  // namespace stepscope::html
