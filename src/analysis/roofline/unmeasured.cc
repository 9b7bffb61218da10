#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analysis/roofline/calls.h"
#include "base/core/text.h"
#include "knowledge/engines/advice.h"

namespace stepscope::roofline {
namespace {

constexpr double kMinShareForNote = 0.01;
constexpr std::size_t kMaxNames = 3;

// The notes come in this order.
enum class Cause : std::uint8_t { kInGraph, kOtherSize, kNoShapes, kNoOperator, kUnknownOperator };

Cause CauseOf(const timeline::Timeline& timeline, const timeline::Work& work, bool has_shapes) {
  if (work.in_graph && work.stack == kNoRow) return Cause::kInGraph;
  if (!has_shapes) return Cause::kNoShapes;
  if (work.stack != kNoRow && !work.shapes_apply) return Cause::kOtherSize;
  return timeline.sources[work.source].inner_operator.empty() ? Cause::kNoOperator : Cause::kUnknownOperator;
}

// Names the kernels or operators with the most time. `rows` is keyed by kernel for kNoOperator, and else by source.
std::string LongestNames(const timeline::Timeline& timeline, Cause cause, const std::map<Row, Nanos>& rows) {
  std::map<std::string_view, Nanos> times;
  for (const auto& [row, time] : rows) {
    times[cause == Cause::kNoOperator ? timeline.kernels[row].label : timeline.sources[row].inner_operator] += time;
  }
  std::vector<std::string> names(times.size());
  std::ranges::transform(times, names.begin(), [](const auto& entry) { return std::string(entry.first); });
  std::ranges::stable_sort(names, std::greater(), [&](const std::string& name) { return times.at(name); });
  names.resize(std::min(names.size(), kMaxNames));
  return Join(names, ", ");
}

std::string ExplainCause(const timeline::Timeline& timeline, Cause cause, const std::map<Row, Nanos>& rows) {
  const engines::Advice advice = timeline.engine != nullptr ? timeline.engine->advice : engines::Advice{};
  const std::string& profiler_advice = timeline.profiler().shapes;
  const std::string shapes = !profiler_advice.empty() ? profiler_advice
                             : advice.shapes.empty()  ? "profile with record_shapes=True"
                                                      : advice.shapes;
  const std::string mapping = fmt::format("pass --mapping-input a trace of the same batch size with graphs off{}",
                                          advice.graphs_off.empty() ? "" : " (" + advice.graphs_off + ")");
  const std::string capture = advice.capture.empty() ? mapping : advice.capture + ", or " + mapping;
  switch (cause) {
    case Cause::kInGraph:
      return fmt::format("run in graphs, whose replays have no shapes. To get them, {}.",
                         profiler_advice.empty() ? capture + "; also " + shapes : shapes);
    case Cause::kOtherSize:
      return fmt::format("have shapes only from another batch size. To get their own, {}.", capture);
    case Cause::kNoShapes:
      return fmt::format("have no shapes in the trace. To record them, {}.", shapes);
    case Cause::kNoOperator:
      return fmt::format("are launched outside any recorded operator, so they have no shapes: {}.",
                         LongestNames(timeline, cause, rows));
    case Cause::kUnknownOperator:
      break;
  }
  return fmt::format("come from operators whose arguments Stepscope cannot read: {}.",
                     LongestNames(timeline, cause, rows));
}

}  // namespace

std::vector<std::string> ExplainUnmeasuredTime(const timeline::Timeline& timeline, const std::vector<bool>& counted) {
  bool has_shapes = false;
  for (Row row = 0; row < timeline.tree.size(); ++row)
    has_shapes |= timeline.tree[row].inputs.dims != model::NameId::kNone;
  std::map<Cause, std::map<Row, Nanos>> times;
  Nanos all = 0;
  for (Row event = 0; event < timeline.work.size(); ++event) {
    const timeline::Work& work = timeline.work[event];
    if (work.step == kNoRow) continue;
    all += timeline.OwnTime(event);
    // There is no model of linear attention's work, so a note could offer no remedy for it.
    const catalog::Category category = timeline.KernelOf(event).category;
    if (counted[event] || !IsMatrixWork(category) || category == catalog::Category::kLinearAttention) continue;
    const Cause cause = CauseOf(timeline, work, has_shapes);
    times[cause][cause == Cause::kNoOperator ? work.kernel : work.source] += timeline.OwnTime(event);
  }
  std::vector<std::string> notes;
  for (const auto& [cause, rows] : times) {
    Nanos time = 0;
    for (const auto& [row, part] : rows) time += part;
    if (Share(time, all) < kMinShareForNote) continue;
    notes.push_back(fmt::format("GEMM, attention or MoE kernels with {} of the GPU time ({}) {}",
                                FormatShare(Share(time, all)), FormatDuration(time),
                                ExplainCause(timeline, cause, rows)));
  }
  return notes;
}

}  // namespace stepscope::roofline
