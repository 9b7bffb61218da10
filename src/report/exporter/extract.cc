#include "report/exporter/extract.h"

#include <algorithm>
#include <array>
#include <map>
#include <tuple>

#include "knowledge/engines/trace_traits.h"
#include "trace/timeline/gaps.h"

namespace stepscope::exporter {
namespace {

constexpr std::size_t kBlockEvents = 1 << 14;

// Returns whether an engine without step markers begins, ends or names its steps in this frame.
bool MarksSteps(const engines::Engine& engine, std::string_view frame) {
  const auto matches = [&](const Pattern& pattern) { return pattern.FoundIn(frame); };
  return std::ranges::any_of(engine.trace.step_frames, matches) || matches(engine.trace.prefill_frames) ||
         matches(engine.trace.decode_frames) || matches(engine.trace.speculative_frames);
}

class Extractor {
 public:
  Extractor(const timeline::Timeline& timeline, const Selection& selection, const std::vector<Row>& layers,
            Spool& spool)
      : timeline_(timeline),
        trace_(*timeline.trace),
        filter_(timeline, selection),
        python_(selection.python),
        layers_(layers),
        spool_(spool) {}

  Extract Run() {
    out_.metadata = trace_.metadata;
    out_.step_source = timeline_.step_source;
    out_.streams = trace_.streams;
    out_.calls = trace_.calls.size();
    out_.spool = &spool_;
    for (const timeline::Step& step : timeline_.steps) out_.stages.push_back(step.load.stage);
    out_.selected = !filter_.is_empty();
    if (!out_.selected) return std::move(out_);

    call_steps_.assign(trace_.calls.size(), kNoRow);
    for (Row row = 0; row < trace_.gpu.size(); ++row) {
      if (trace_.gpu[row].call != kNoRow) call_steps_[trace_.gpu[row].call] = timeline_.work[row].step;
    }
    std::vector<std::vector<Row>> calls(trace_.threads.size());
    for (Row row = 0; row < trace_.calls.size(); ++row) {
      if (filter_.HasCall(row)) calls[timeline_.call_threads[row]].push_back(row);
    }
    for (Row row = 0; row < trace_.threads.size(); ++row) AddThread(row, calls[row]);
    MarkSkippedSteps();
    for (Row row = 0; row < trace_.gpu.size(); ++row) {
      if (filter_.HasGpuEvent(row)) AddGpuEvent(row);
    }
    Flush();
    AddSteps();
    return std::move(out_);
  }

 private:
  using Key = std::array<std::int64_t, 13>;

  // Merges the thread's four lists by start time. If two spans are equal, the one from the earlier list is the outer
  // one.
  void AddThread(Row track, const std::vector<Row>& calls) {
    const model::Thread& thread = trace_.threads[track];
    out_.threads.push_back({thread.pid, thread.tid});
    auto annotation = thread.annotations.begin();
    auto frame = thread.frames.begin();
    auto op = thread.operators.begin();
    auto call = calls.begin();
    while (true) {
      const model::Span* next = nullptr;
      Kind kind = Kind::kFrame;
      const auto offer = [&](const model::Span& span, Kind own) {
        if (next != nullptr && std::tie(next->start, span.duration) <= std::tie(span.start, next->duration)) return;
        next = &span;
        kind = own;
      };
      if (annotation != thread.annotations.end()) offer(*annotation, Kind::kAnnotation);
      if (frame != thread.frames.end()) offer(*frame, Kind::kFrame);
      if (op != thread.operators.end()) offer(*op, Kind::kOperator);
      if (call != calls.end()) offer(trace_.calls[*call], Kind::kCall);
      if (next == nullptr) return;
      if (kind == Kind::kAnnotation) AddAnnotation(*annotation++, track);
      if (kind == Kind::kFrame) AddFrame(*frame++, track);
      if (kind == Kind::kOperator) AddOperator(*op++, track);
      if (kind == Kind::kCall) AddCall(*call++, track);
    }
  }

  // Marks the steps that are left out, on a separate track, so that neither a viewer nor `triage` takes them for idle
  // time.
  void MarkSkippedSteps() {
    const std::vector<model::Span> holes = filter_.SkippedSteps();
    if (holes.empty() || out_.threads.empty()) return;
    const auto track = static_cast<Row>(out_.threads.size());
    out_.threads.push_back({out_.threads.front().pid, "stepscope"});
    const Row row = Describe({Kind::kAnnotation, out_.names.Intern(timeline::kOmittedSteps)});
    for (const model::Span& hole : holes) AddSpan(hole, row, track);
  }

  void AddAnnotation(const model::Span& annotation, Row track) {
    const std::optional<model::Span> span = filter_.Clip(annotation);
    if (!span) return;
    const Row row = annotations_.Get(span->name, [&] { return Describe({Kind::kAnnotation, CopyName(span->name)}); });
    AddSpan(*span, row, track);
  }

  void AddFrame(const model::Span& frame, Row track) {
    const std::optional<model::Span> span = filter_.Clip(frame);
    if (!span) return;
    const Row row = frames_.Get(span->name, [&] {
      if (python_) return Describe({Kind::kFrame, CopyName(span->name)});
      return NeededForSteps(trace_[span->name]) ? Describe({Kind::kAnnotation, CopyName(span->name)}) : kNoRow;
    });
    if (row != kNoRow) AddSpan(*span, row, track);
  }

  bool NeededForSteps(std::string_view frame) const {
    const engines::Engine* engine = timeline_.engine;
    if (engine == nullptr) return false;
    return engine->trace.opens_step.FoundIn(frame) || engine->trace.encloses_step.FoundIn(frame) ||
           (timeline_.step_source == timeline::StepSource::kFrames && MarksSteps(*engine, frame));
  }

  void AddOperator(const model::Operator& op, Row track) {
    const std::optional<model::Span> span = filter_.Clip(op);
    if (!span) return;
    const model::Inputs& in = op.inputs;
    const Row row = DescribeOnce(KeyOf(Kind::kOperator, op.name, in.dims, in.types, in.values), [&] {
      return Description{
          Kind::kOperator, CopyName(op.name), {CopyName(in.dims), CopyName(in.types), CopyName(in.values)}};
    });
    Add({.start = span->start,
         .duration = span->duration,
         .external_id = op.external_id,
         .description = row,
         .track = track,
         .step = StepOnHost(op.start)});
  }

  void AddCall(Row row, Row track) {
    const model::Call& call = trace_.calls[row];
    const Row source = timeline_.SourceOfCall(row);
    const Row description = DescribeOnce(KeyOf(Kind::kCall, call.name, call.kernel, source), [&] {
      return WithSource({.kind = Kind::kCall, .name = CopyName(call.name), .kernel = CopyName(call.kernel)}, source);
    });
    Add({.start = call.start,
         .duration = call.duration,
         .correlation = call.correlation,
         .external_id = call.external_id,
         .description = description,
         .track = track,
         .call = row,
         .step = call.gpu_events > 0 ? call_steps_[row] : StepOnHost(call.start),
         .gpu_events = call.gpu_events});
  }

  void AddGpuEvent(Row row) {
    const model::GpuEvent& event = trace_.gpu[row];
    const timeline::Work& work = timeline_.work[row];
    const model::Collective c = event.collective != kNoRow ? trace_.collectives[event.collective] : model::Collective{};
    constexpr Kind kKinds[] = {Kind::kKernel, Kind::kMemcpy, Kind::kMemset};
    const Kind kind = kKinds[static_cast<int>(event.kind)];
    const Key key = KeyOf(kind, event.name, work.source, timeline_.roles[row], work.attribution, work.in_graph,
                          event.bytes, c.name, c.group, c.ranks, c.type, c.elements_in, c.elements_out);
    const Row description = DescribeOnce(key, [&] {
      const timeline::Kernel& kernel = timeline_.KernelOf(row);
      return WithSource({.kind = kind,
                         .name = CopyName(event.name),
                         .label = out_.names.Intern(kernel.label),
                         .category = kernel.category,
                         .role = timeline_.roles[row],
                         .attribution = work.attribution,
                         .in_graph = work.in_graph,
                         .bytes = event.bytes,
                         .collective = {CopyName(c.name), CopyName(c.group), CopyName(c.group_description),
                                        CopyName(c.ranks), CopyName(c.type), c.elements_in, c.elements_out}},
                        work.source);
    });
    Add({.start = event.start,
         .duration = event.duration,
         .own = timeline_.OwnTime(row),
         .correlation = event.correlation,
         .description = description,
         .track = event.stream,
         .call = event.call,
         .step = work.step,
         .layer = layers_.empty() ? kNoRow : layers_[row],
         .precedes_launch = event.call != kNoRow && event.start <= trace_.calls[event.call].start});
    out_.mapped |= work.attribution > timeline::Attribution::kLaunch;
    ++out_.gpu_events;
  }

  void AddSteps() {
    for (Row row = 0; row < timeline_.steps.size(); ++row) {
      if (!filter_.HasStep(row)) continue;
      SelectedStep& selected = out_.steps.emplace_back(SelectedStep{row, timeline_.steps[row]});
      for (const Row event : std::exchange(selected.step.events, {})) {
        ++selected.events;
        selected.total += trace_.gpu[event].duration;
      }
    }
  }

  // Returns the step whose range on the host contains the time, or kNoRow.
  Row StepOnHost(Nanos time) const {
    const auto& steps = timeline_.steps;
    const auto later = std::partition_point(steps.begin(), steps.end(), [=](auto& s) { return s.host_start <= time; });
    if (later == steps.begin() || time > std::prev(later)->host_end) return kNoRow;
    return static_cast<Row>(later - steps.begin() - 1);
  }

  template <typename... Fields>
  static Key KeyOf(Fields... fields) {
    return {static_cast<std::int64_t>(fields)...};
  }

  template <typename Make>
  Row DescribeOnce(const Key& key, Make make) {
    const auto [entry, fresh] = described_.try_emplace(key);
    if (fresh) entry->second = Describe(make());
    return entry->second;
  }

  Row Describe(const Description& description) {
    out_.descriptions.push_back(description);
    return static_cast<Row>(out_.descriptions.size() - 1);
  }

  Description WithSource(Description description, Row row) {
    const timeline::Source& source = timeline_.sources[row];
    description.source_operator = out_.names.Intern(source.inner_operator);
    description.module = out_.names.Intern(source.module);
    description.location = out_.names.Intern(source.location);
    return description;
  }

  NameId CopyName(NameId name) { return out_.names.Intern(trace_[name]); }

  void AddSpan(const model::Span& span, Row description, Row track) {
    Add({.start = span.start, .duration = span.duration, .description = description, .track = track});
  }

  void Add(const Event& event) {
    out_.first_start = std::min(out_.first_start, event.start);
    block_.push_back(event);
    if (block_.size() == kBlockEvents) Flush();
  }

  void Flush() {
    out_.blocks.push_back({spool_.Append(block_.data(), block_.size() * sizeof(Event)), block_.size()});
    block_.clear();
  }

  const timeline::Timeline& timeline_;
  const model::Trace& trace_;
  const EventFilter filter_;
  const bool python_;
  const std::vector<Row>& layers_;
  Spool& spool_;
  Extract out_;
  std::vector<Event> block_;
  std::vector<Row> call_steps_;
  model::PerName<Row> frames_, annotations_;
  std::map<Key, Row> described_;
};

}  // namespace

void Extract::ForEachEvent(const std::function<void(const Event&)>& visit) const {
  std::vector<Event> events;
  for (const Block& block : blocks) {
    events.resize(block.events);
    spool->Read(block.offset, events.data(), events.size() * sizeof(Event));
    for (const Event& event : events) visit(event);
  }
}

Extract MakeExtract(const timeline::Timeline& timeline, const Selection& selection, const std::vector<Row>& layers,
                    Spool& spool) {
  return Extractor(timeline, selection, layers, spool).Run();
}

}  // namespace stepscope::exporter
