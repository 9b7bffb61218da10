#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "report/html/detail.h"
#include "trace/timeline/periods.h"
#include "trace/timeline/stages.h"

namespace stepscope::html {
namespace {

constexpr std::size_t kSpacedSteps = 9;
constexpr std::size_t kSlowestSteps = 3;
constexpr std::size_t kMaxThreads = 4;
// An excerpt starts early enough to show the step's launches and the gap before it, but by at most this many spans.
constexpr Nanos kMaxSpansBefore = 4;

// Returns the threads that launch most or, in a trace without launches, those with the most operators and frames.
std::vector<Row> BusiestThreads(const timeline::Timeline& timeline) {
  const auto& threads = timeline.trace->threads;
  std::vector<std::size_t> weights(threads.size());
  for (Row call = 0; call < timeline.trace->calls.size(); ++call) {
    if (timeline.call_threads[call] != kNoRow && timeline.call_kinds[call] != model::CallKind::kOther)
      ++weights[timeline.call_threads[call]];
  }
  const bool launches = std::ranges::any_of(weights, [](std::size_t weight) { return weight > 0; });
  std::vector<Row> rows;
  for (Row row = 0; row < threads.size(); ++row) {
    if (!launches) weights[row] = threads[row].operators.size() + threads[row].frames.size();
    if (weights[row] > 0 || !threads[row].annotations.empty()) rows.push_back(row);
  }
  std::ranges::stable_sort(rows, std::greater(), [&](Row row) { return weights[row]; });
  rows.resize(std::min(rows.size(), kMaxThreads));
  return rows;
}

class ExcerptBuilder {
 public:
  ExcerptBuilder(const timeline::Timeline& timeline, Detail& detail)
      : timeline_(timeline), trace_(*timeline.trace), detail_(detail), threads_(BusiestThreads(timeline)) {}

  // Returns the step's excerpt without its lanes.
  Excerpt Outline(Row row) const {
    const timeline::Step& step = timeline_.steps[row];
    Excerpt excerpt{
        .step = row, .stage = step.load.stage, .start = step.start, .end = step.end, .period = step.period()};
    if (step.events.empty()) {
      std::tie(excerpt.start, excerpt.end) =
          detail_.stepless ? timeline::Extent(trace_) : std::pair(step.host_start, step.host_end);
      if (detail_.stepless) excerpt.period = excerpt.end - excerpt.start;
    }
    const Nanos length = excerpt.end - excerpt.start;
    const Nanos before = std::max(excerpt.start - step.host_start, step.idle_before.total());
    excerpt.from =
        excerpt.start - (step.events.empty() ? 0 : std::min(before / kMaxSpansBefore, length) * kMaxSpansBefore);
    excerpt.to = excerpt.end + std::clamp<Nanos>(step.host_end - excerpt.end, 0, length);
    return excerpt;
  }

  void Fill(Excerpt& excerpt) {
    for (const Row thread : threads_) AddThread(thread, excerpt);
    AddStreams(excerpt);
    AddGaps(excerpt);
    std::erase_if(excerpt.lanes, [](const Lane& lane) { return lane.bars.empty(); });
    ReduceBars(excerpt, kMaxBars);
  }

 private:
  NameId CopyName(NameId name) {
    return names_.Get(name, [&] { return detail_.tree.Intern(trace_[name]); });
  }

  // Returns kNone for a frame that is not shown.
  NameId FrameName(NameId name) {
    return frames_.Get(name, [&] {
      const timeline::FrameKind kind = timeline::KindOfFrame(trace_[name]);
      if (kind == timeline::FrameKind::kModule) return CopyName(name);
      return kind == timeline::FrameKind::kOwn ? detail_.tree.Intern(timeline::Location(trace_[name])) : NameId::kNone;
    });
  }

  template <typename Spans, typename Name>
  static Lane HostLane(LaneKind kind, const std::string& title, const Spans& spans, const Excerpt& excerpt, Name name) {
    Lane lane{kind, title};
    for (const auto& span : spans) {
      if (span.start >= excerpt.to) break;
      if (span.end() <= excerpt.from) continue;
      if (const NameId id = name(span); id != NameId::kNone)
        lane.bars.push_back({span.start, span.duration, static_cast<Row>(id)});
    }
    return lane;
  }

  void AddThread(Row row, Excerpt& excerpt) {
    const model::Thread& thread = trace_.threads[row];
    const auto add = [&](LaneKind kind, const auto& spans, auto name) {
      excerpt.lanes.push_back(HostLane(kind, thread.tid, spans, excerpt, name));
    };
    const auto name_of = [&](const model::Span& span) { return CopyName(span.name); };
    add(LaneKind::kRanges, thread.annotations, name_of);
    add(LaneKind::kPython, thread.frames, [&](const model::Span& span) { return FrameName(span.name); });
    add(LaneKind::kOperators, thread.operators, name_of);
    add(LaneKind::kCalls, trace_.calls, [&](const model::Call& call) {
      const std::size_t index = &call - trace_.calls.data();
      const bool matters = call.gpu_events > 0 || timeline_.call_kinds[index] != model::CallKind::kOther;
      return matters && timeline_.call_threads[index] == row ? CopyName(call.name) : NameId::kNone;
    });
  }

  Row OriginOf(const timeline::Work& work) {
    const auto [entry, is_new] = origins_.try_emplace(
        {work.kernel, work.source, work.stack, work.attribution, work.in_graph, work.shapes_apply}, origins_.size());
    if (!is_new) return entry->second;
    const timeline::Kernel& kernel = timeline_.kernels[work.kernel];
    const timeline::Source& source = timeline_.sources[work.source];
    timeline::CallTree& tree = detail_.tree;
    detail_.origins.push_back(
        {.name = tree.Intern(kernel.name),
         .label = tree.Intern(kernel.label),
         .operator_name = tree.Intern(source.inner_operator),
         .module = tree.Intern(source.module),
         .location = tree.Intern(source.location),
         .stack = work.stack == kNoRow ? kNoRow : tree.Import(timeline_.tree, work.stack, copied_),
         .category = kernel.category,
         .attribution = work.attribution,
         .in_graph = work.in_graph,
         .shapes_apply = work.shapes_apply});
    return entry->second;
  }

  void AddStreams(Excerpt& excerpt) {
    std::map<std::pair<std::int64_t, std::int64_t>, std::vector<Bar>> streams;
    for (Row row = 0; row < trace_.gpu.size() && trace_.gpu[row].start <= excerpt.to; ++row) {
      const model::GpuEvent& event = trace_.gpu[row];
      const bool in_step = timeline_.work[row].step == excerpt.step;
      if (!in_step && (event.end() <= excerpt.from || event.start == excerpt.to)) continue;
      const model::Stream& stream = trace_.streams[event.stream];
      streams[{stream.device, stream.id}].push_back(
          {.start = event.start,
           .duration = event.duration,
           .what = OriginOf(timeline_.work[row]),
           .queued = event.call == kNoRow ? 0 : event.start - trace_.calls[event.call].start,
           .in_step = in_step});
    }
    const bool one_device = streams.empty() || streams.begin()->first.first == streams.rbegin()->first.first;
    for (auto& [stream, bars] : streams) {
      const std::string device = one_device ? "" : " of GPU " + std::to_string(stream.first);
      excerpt.lanes.push_back({LaneKind::kStream, std::to_string(stream.second) + device, std::move(bars)});
    }
  }

  void AddGaps(Excerpt& excerpt) {
    using timeline::Idle;
    const auto name = [&](std::string_view cause) { return static_cast<Row>(detail_.tree.Intern(cause)); };
    const std::pair<Row, Nanos Idle::*> parts[] = {{name("sync"), &Idle::sync},
                                                   {name("host"), &Idle::host},
                                                   {name("launch"), &Idle::launch},
                                                   {name("unrecorded"), &Idle::unrecorded}};
    Lane lane{LaneKind::kIdle};
    for (const timeline::Gap& gap : timeline_.gaps) {
      if (timeline_.StartOf(gap) >= excerpt.to) break;
      if (timeline_.EndOf(gap) <= excerpt.from) continue;
      Nanos start = timeline_.StartOf(gap);
      for (const auto& [cause, part] : parts) {
        const Nanos length = timeline_.IdleOf(gap).*part;
        if (length > 0) lane.bars.push_back({start, length, cause});
        start += length;
      }
    }
    excerpt.lanes.push_back(std::move(lane));
  }

  const timeline::Timeline& timeline_;
  const model::Trace& trace_;
  Detail& detail_;
  std::vector<Row> threads_, copied_;
  model::PerName<NameId> names_, frames_;
  std::map<std::tuple<Row, Row, Row, timeline::Attribution, bool, bool>, Row> origins_;
};

std::set<std::size_t> OrdinalsToKeep(const std::vector<Nanos>& periods) {
  std::set<std::size_t> kept;
  for (std::size_t i = 0; i < kSpacedSteps; ++i) kept.insert((2 * i + 1) * periods.size() / (2 * kSpacedSteps));
  std::vector<std::pair<Nanos, std::size_t>> slowest;
  slowest.reserve(periods.size());
  for (std::size_t i = 0; i < periods.size(); ++i) slowest.emplace_back(-periods[i], i);
  std::sort(slowest.begin(), slowest.end());
  for (std::size_t i = 0; i < std::min(kSlowestSteps, periods.size()); ++i) kept.insert(slowest[i].second);
  return kept;
}

}  // namespace

Detail MakeDetail(const timeline::Timeline& timeline) {
  Detail detail{.base_time = timeline.trace->metadata.base_time, .stepless = !timeline.has_steps()};
  ExcerptBuilder builder(timeline, detail);
  for (const timeline::StageSteps& stage : timeline::StepsByStage(timeline)) {
    std::vector<Nanos> periods;
    periods.reserve(stage.steps.size());
    for (const Row step : stage.steps) periods.push_back(builder.Outline(step).period);
    const Nanos period = PeriodOf(timeline, stage.steps).period;
    for (const std::size_t ordinal : OrdinalsToKeep(periods)) {
      Excerpt& excerpt = detail.excerpts.emplace_back(builder.Outline(stage.steps[ordinal]));
      excerpt.ordinal = ordinal;
      excerpt.stage_period = period;
      builder.Fill(excerpt);
    }
  }
  AddFlames(timeline, detail);
  return detail;
}

}  // namespace stepscope::html
