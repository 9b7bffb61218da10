#include "analysis/roofline/unmeasured.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <map>

#include "base/core/text.h"

namespace stepscope::roofline {
namespace {

using model::kNoRow;
using model::Row;
using timeline::Timeline;

enum Cause : std::uint8_t { kInGraph, kOtherSize, kNoShapes, kNoOperator, kUnread, kCauseCount };
constexpr double kLeastShareWorthANote = 0.01;
constexpr std::size_t kMostNamed = 3;

bool HasShapes(const Timeline& timeline) {
  for (Row row = 0; row < timeline.tree.size(); ++row) {
    if (timeline.tree[row].inputs.dims != model::NameId::kNone) return true;
  }
  return false;
}

Cause CauseOf(const Timeline& timeline, const timeline::Work& work, bool has_shapes) {
  if (work.in_graph && work.stack == kNoRow) return kInGraph;
  if (!has_shapes) return kNoShapes;
  if (work.stack != kNoRow && !work.shapes_apply) return kOtherSize;
  return timeline.sources[work.source].inner_operator.empty() ? kNoOperator : kUnread;
}

std::string Longest(const std::map<std::string_view, Nanos>& times) {
  std::vector<std::pair<Nanos, std::string_view>> order;
  order.reserve(times.size());
  for (const auto& [name, time] : times) order.emplace_back(-time, name);
  std::sort(order.begin(), order.end());
  std::vector<std::string> names;
  for (std::size_t i = 0; i < std::min(kMostNamed, order.size()); ++i) names.emplace_back(order[i].second);
  return Join(names, ", ");
}

std::string Explanation(Cause cause, const Timeline& timeline, const std::string& names) {
  const engines::Advice advice = timeline.engine != nullptr ? timeline.engine->advice : engines::Advice{};
  const std::string shapes = advice.shapes.empty() ? "profile with record_shapes=True" : advice.shapes;
  const std::string mapping = fmt::format("pass --mapping-input a trace of the same batch size with graphs off{}",
                                          advice.graphs_off.empty() ? "" : " (" + advice.graphs_off + ")");
  const std::string capture = advice.capture.empty() ? mapping : advice.capture + ", or " + mapping;
  switch (cause) {
    case kInGraph:
      return fmt::format("run in graphs, whose replays have no shapes. To get them, {}; also {}.", capture, shapes);
    case kOtherSize:
      return fmt::format("have shapes only from another batch size. To get their own, {}.", capture);
    case kNoShapes:
      return fmt::format("have no shapes in the trace. To record them, {}.", shapes);
    case kNoOperator:
      return fmt::format("are launched outside any recorded operator, so they have no shapes: {}.", names);
    default:
      return fmt::format("come from operators whose arguments Stepscope cannot read: {}.", names);
  }
}

}  // namespace

std::vector<std::string> NotesOnUnmeasured(const Timeline& timeline, const std::vector<bool>& counted) {
  using enum catalog::Category;
  const bool has_shapes = HasShapes(timeline);
  std::array<Nanos, kCauseCount> times{};
  std::array<std::map<std::string_view, Nanos>, kCauseCount> names;
  Nanos all = 0;
  for (const timeline::Step& step : timeline.steps) {
    for (const Row row : step.events) {
      const Nanos time = timeline.trace->gpu[row].duration;
      const timeline::Kernel& kernel = timeline.KernelOf(row);
      all += time;
      if (counted[row] || (kernel.category != kGemm && kernel.category != kAttention && kernel.category != kMoe))
        continue;
      const Cause cause = CauseOf(timeline, timeline.work[row], has_shapes);
      times[cause] += time;
      if (cause == kNoOperator) names[cause][kernel.label] += time;
      if (cause == kUnread) names[cause][timeline.sources[timeline.work[row].source].inner_operator] += time;
    }
  }
  std::vector<std::string> notes;
  for (int cause = 0; cause < kCauseCount; ++cause) {
    if (Share(times[cause], all) < kLeastShareWorthANote) continue;
    notes.push_back(fmt::format("GEMM, attention or MoE kernels with {} of the GPU time ({}) {}",
                                FormatShare(Share(times[cause], all)), FormatDuration(times[cause]),
                                Explanation(static_cast<Cause>(cause), timeline, Longest(names[cause]))));
  }
  return notes;
}

}  // namespace stepscope::roofline
