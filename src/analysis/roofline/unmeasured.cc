#include "analysis/roofline/unmeasured.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/core/text.h"

namespace stepscope::roofline {
namespace {

using model::kNoRow;
using model::Row;
using timeline::Timeline;

constexpr double kLeastShareWorthANote = 0.01;
constexpr std::size_t kMostNamed = 3;

}  // namespace

UnmeasuredTime::UnmeasuredTime(const Timeline& timeline) : timeline_(timeline) {
  for (Row row = 0; row < timeline.tree.size(); ++row)
    has_shapes_ |= timeline.tree[row].inputs.dims != model::NameId::kNone;
}

UnmeasuredTime::Cause UnmeasuredTime::CauseOf(const timeline::Work& work) const {
  if (work.in_graph && work.stack == kNoRow) return Cause::kInGraph;
  if (!has_shapes_) return Cause::kNoShapes;
  if (work.stack != kNoRow && !work.shapes_apply) return Cause::kOtherSize;
  return timeline_.sources[work.source].inner_operator.empty() ? Cause::kNoOperator : Cause::kUnread;
}

void UnmeasuredTime::Add(Row event) {
  // Linear attention has no model of its work, so nothing would remedy it.
  const catalog::Category category = timeline_.KernelOf(event).category;
  if (!IsMatrixWork(category) || category == catalog::Category::kLinearAttention) return;
  const timeline::Work& work = timeline_.work[event];
  const Cause cause = CauseOf(work);
  times_[cause][cause == Cause::kNoOperator ? work.kernel : work.source] += timeline_.OwnTime(event);
}

std::string UnmeasuredTime::LongestNames(Cause cause) const {
  std::map<std::string_view, Nanos> times;
  for (const auto& [row, time] : times_.at(cause)) {
    times[cause == Cause::kNoOperator ? timeline_.kernels[row].label : timeline_.sources[row].inner_operator] += time;
  }
  std::vector<std::pair<Nanos, std::string_view>> order;
  order.reserve(times.size());
  for (const auto& [name, time] : times) order.emplace_back(-time, name);
  std::sort(order.begin(), order.end());
  std::vector<std::string> names;
  for (std::size_t i = 0; i < std::min(kMostNamed, order.size()); ++i) names.emplace_back(order[i].second);
  return Join(names, ", ");
}

std::string UnmeasuredTime::Explanation(Cause cause) const {
  const engines::Advice advice = timeline_.engine != nullptr ? timeline_.engine->advice : engines::Advice{};
  const std::string& of_tool = timeline_.profiler().shapes;
  const std::string shapes = !of_tool.empty()        ? of_tool
                             : advice.shapes.empty() ? "profile with record_shapes=True"
                                                     : advice.shapes;
  const std::string mapping = fmt::format("pass --mapping-input a trace of the same batch size with graphs off{}",
                                          advice.graphs_off.empty() ? "" : " (" + advice.graphs_off + ")");
  const std::string capture = advice.capture.empty() ? mapping : advice.capture + ", or " + mapping;
  switch (cause) {
    case Cause::kInGraph:
      if (!of_tool.empty()) return fmt::format("run in graphs, whose replays have no shapes. To get them, {}.", shapes);
      return fmt::format("run in graphs, whose replays have no shapes. To get them, {}; also {}.", capture, shapes);
    case Cause::kOtherSize:
      return fmt::format("have shapes only from another batch size. To get their own, {}.", capture);
    case Cause::kNoShapes:
      return fmt::format("have no shapes in the trace. To record them, {}.", shapes);
    case Cause::kNoOperator:
      return fmt::format("are launched outside any recorded operator, so they have no shapes: {}.",
                         LongestNames(cause));
    case Cause::kUnread:
      break;
  }
  return fmt::format("come from operators whose arguments Stepscope cannot read: {}.", LongestNames(cause));
}

std::vector<std::string> UnmeasuredTime::Notes(Nanos all) const {
  std::vector<std::string> notes;
  for (const auto& [cause, rows] : times_) {
    Nanos time = 0;
    for (const auto& [row, part] : rows) time += part;
    if (Share(time, all) < kLeastShareWorthANote) continue;
    notes.push_back(fmt::format("GEMM, attention or MoE kernels with {} of the GPU time ({}) {}",
                                FormatShare(Share(time, all)), FormatDuration(time), Explanation(cause)));
  }
  return notes;
}

}  // namespace stepscope::roofline
