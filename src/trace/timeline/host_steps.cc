#include "trace/timeline/host_steps.h"

#include <algorithm>

#include "trace/timeline/named_spans.h"

namespace stepscope::timeline {
namespace {

using engines::Part;

struct Forward : HostStep {
  Part part = Part::kWhole;
  bool shared = false;
  bool samples = false;  // It is named as the marker around sampling.
};

template <typename T>
void SortOuterFirst(std::vector<T>& ranges) {
  std::stable_sort(ranges.begin(), ranges.end(),
                   [](const T& a, const T& b) { return std::tie(a.start, b.end) < std::tie(b.start, a.end); });
}

std::vector<HostStep> RangesMatching(const model::Trace& trace, const Pattern& pattern, Row thread = kNoRow) {
  std::vector<HostStep> ranges;
  for (const Window& span : SpansMatching(trace, pattern, {.thread = thread})) {
    ranges.push_back({span.start, span.start, span.end});
  }
  return ranges;
}

std::vector<HostStep>::const_iterator FirstFrom(const std::vector<HostStep>& ranges, Nanos time) {
  return std::partition_point(ranges.begin(), ranges.end(), [time](const HostStep& r) { return r.start < time; });
}

bool AnyStartsIn(const std::vector<HostStep>& ranges, const HostStep& step) {
  const auto first = FirstFrom(ranges, step.start);
  return first != ranges.end() && first->start < step.end;
}

// Two markers can wrap one forward pass. The engine's own decides; the other fills in.
void MergeNested(Forward& outer, Forward inner) {
  outer.end = std::max(outer.end, inner.end);
  if (inner.part == Part::kVerify || (outer.shared && !inner.shared && inner.load.stage != Stage::kOther)) {
    std::swap(outer.load, inner.load);
    outer.part = inner.part;
    outer.shared = false;
    // A draft's pass has fewer tokens than the step that the outer marker describes.
    if (inner.load.tokens) outer.load.tokens = inner.load.tokens;
  }
  outer.load.speculative |= inner.load.speculative;
  if (!outer.load.batch) outer.load.batch = inner.load.batch;
  if (!outer.load.tokens && outer.part != Part::kVerify) outer.load.tokens = inner.load.tokens;
  if (!outer.load.prefill_lengths) outer.load.prefill_lengths = inner.load.prefill_lengths;
  if (!outer.load.decode_lengths) outer.load.decode_lengths = inner.load.decode_lengths;
}

// Where sampling has the step's marker too, that is dropped: what follows a pass belongs to it anyway. Unless its
// name tells, it is known by launching under a quarter as much as that pass; a replayed graph counts as its kernels.
void JoinSampling(const Timeline& timeline, std::vector<Forward>& forwards) {
  constexpr int kPassIsLargerBy = 4;
  const bool repeats = timeline.engine != nullptr && timeline.engine->trace.marks_sampling;
  const auto work = [&calls = timeline.trace->calls](const Forward& forward) {
    std::int64_t events = 0;
    auto call = std::ranges::partition_point(calls, [&](const model::Call& c) { return c.start < forward.start; });
    for (; call != calls.end() && call->start < forward.end; ++call) events += call->gpu_events;
    return events;
  };
  const auto is_slight = [&](const Forward& forward, const Forward& pass) {
    const std::int64_t of_pass = work(pass);
    return of_pass > 0 ? kPassIsLargerBy * work(forward) < of_pass
                       : kPassIsLargerBy * (forward.end - forward.start) < pass.end - pass.start;
  };
  std::vector<Forward> passes;
  bool sampled = true;
  for (const Forward& forward : forwards) {
    const bool alike =
        !sampled && passes.back().load.stage == forward.load.stage && passes.back().load.batch == forward.load.batch;
    sampled = forward.samples || (repeats && alike && is_slight(forward, passes.back()));
    if (!sampled) passes.push_back(forward);
  }
  forwards = std::move(passes);
}

// A draft's marker does not say which pass it serves. The first after a pass extends the draft's cache, and ends that
// step; any more begin the next one.
void PlaceDrafts(std::vector<Forward>& forwards) {
  bool follows_pass = false;
  for (Forward& forward : forwards) {
    const bool drafts = forward.part == Part::kDraft;
    if (drafts) forward.part = follows_pass ? Part::kAfter : Part::kWhole;
    follows_pass = !drafts;
  }
}

std::vector<Forward> MarkedForwards(Timeline& timeline) {
  const model::Trace& trace = *timeline.trace;
  model::PerName<std::optional<engines::Marker>> markers;
  std::vector<Forward> all;
  for (const model::Thread& thread : trace.threads) {
    for (const model::Span& span : thread.annotations) {
      const auto& marker = markers.Get(span.name, [&] { return engines::ReadMarker(trace[span.name]); });
      if (!marker || (marker->load.batch == 0 && !marker->rule->stage)) continue;  // An empty turn of the scheduler.
      all.push_back({{span.start, span.start, span.end(), marker->load},
                     marker->rule->part,
                     marker->rule->shared,
                     trace[span.name].ends_with("] sample")});
      if (!marker->rule->caveat.empty()) timeline.step_caveat = marker->rule->caveat;
    }
  }
  SortOuterFirst(all);
  std::vector<Forward> forwards;
  for (const Forward& forward : all) {
    if (!forwards.empty() && forward.start < forwards.back().end) {
      MergeNested(forwards.back(), forward);
    } else {
      forwards.push_back(forward);
    }
  }
  JoinSampling(timeline, forwards);
  PlaceDrafts(forwards);
  return forwards;
}

// Under speculation a decode step is draft passes, a verifying pass and a last draft pass, and the draft model
// repeats each prefill.
std::vector<HostStep> JoinForwards(const std::vector<Forward>& forwards, const std::vector<HostStep>& enclosing) {
  const auto has = [&](Part part) {
    return std::any_of(forwards.begin(), forwards.end(), [part](const Forward& f) { return f.part == part; });
  };
  const bool verifies = has(Part::kVerify);
  const bool drafts = has(Part::kAfter);
  std::vector<HostStep> steps;
  bool verified = false;
  int passes = 0;
  for (const Forward& forward : forwards) {
    bool joins = false;
    if (!steps.empty()) {
      const HostStep& step = steps.back();
      const auto after = FirstFrom(enclosing, step.start + 1);
      if (after != enclosing.begin() && std::prev(after)->end >= step.end) {
        joins = std::prev(after)->end >= forward.end;
      } else if (forward.load.stage == Stage::kPrefill) {
        joins = drafts && passes == 1 && step.load.stage == Stage::kPrefill && step.load.tokens == forward.load.tokens;
      } else if (forward.load.stage == Stage::kDecode) {
        joins = forward.part == Part::kAfter || (verifies && !verified && step.load.stage == Stage::kDecode);
      }
    }
    if (!joins) {
      steps.push_back(forward);
      verified = false;
      passes = 0;
    }
    ++passes;
    steps.back().end = forward.end;
    if (forward.part == Part::kVerify) {
      steps.back().load = forward.load;
      verified = true;
    }
  }
  return steps;
}

// A scheduler may only hand its batches to another thread, and its frames then hold no pass.
std::vector<HostStep> StepFrames(const Timeline& timeline, const engines::TraceTraits& traits) {
  const model::Trace& trace = *timeline.trace;
  const auto first_that_occurs = [&](Row thread) {
    std::vector<HostStep> steps;
    for (const Pattern& pattern : traits.step_frames) {
      if (steps.empty()) steps = RangesMatching(trace, pattern, thread);
    }
    return steps;
  };
  const Row launcher = MainThread(timeline);
  std::vector<HostStep> steps = first_that_occurs(launcher);
  if (!steps.empty()) return steps;
  std::vector<HostStep> elsewhere = first_that_occurs(kNoRow);
  if (elsewhere.empty()) return elsewhere;
  steps = RangesMatching(trace, traits.prefill_frames, launcher);
  std::ranges::copy(RangesMatching(trace, traits.decode_frames, launcher), std::back_inserter(steps));
  SortOuterFirst(steps);
  const auto inside = [](const HostStep& outer, const HostStep& next) { return next.start < outer.end; };
  steps.erase(std::unique(steps.begin(), steps.end(), inside), steps.end());
  return steps.empty() ? elsewhere : steps;
}

std::vector<HostStep> StepsFromFrames(const Timeline& timeline, const engines::Engine& engine) {
  const model::Trace& trace = *timeline.trace;
  std::vector<HostStep> steps = StepFrames(timeline, engine.trace);
  if (steps.empty()) return steps;
  const std::vector<HostStep> prefills = RangesMatching(trace, engine.trace.prefill_frames);
  const std::vector<HostStep> decodes = RangesMatching(trace, engine.trace.decode_frames);
  const std::vector<HostStep> speculation = RangesMatching(trace, engine.trace.speculative_frames);
  for (HostStep& step : steps) {
    const bool prefill = AnyStartsIn(prefills, step);
    const bool decode = AnyStartsIn(decodes, step);
    step.load.speculative = AnyStartsIn(speculation, step);
    if (prefill || decode) step.load.stage = !prefill ? Stage::kDecode : (decode ? Stage::kMixed : Stage::kPrefill);
    // Verifying a draft runs the same code as a prefill.
    if (step.load.speculative && (prefill || decode)) step.load.stage = Stage::kDecode;
  }
  return steps;
}

}  // namespace

std::vector<HostStep> FindHostSteps(Timeline& timeline) {
  const model::Trace& trace = *timeline.trace;
  const engines::Engine& engine = timeline.engine != nullptr ? *timeline.engine : engines::UnknownEngine();
  std::vector<HostStep> steps =
      JoinForwards(MarkedForwards(timeline), RangesMatching(trace, engine.trace.encloses_step));
  timeline.step_source = StepSource::kMarkers;
  if (steps.empty()) {
    steps = StepsFromFrames(timeline, engine);
    timeline.step_source = StepSource::kFrames;
  }
  if (steps.empty()) {
    static const Pattern kProfilerStep("^ProfilerStep#");
    steps = RangesMatching(trace, kProfilerStep);
    timeline.step_source = steps.empty() ? StepSource::kNone : StepSource::kProfilerSteps;
  }

  // What another thread opens, this one launches later.
  const std::vector<HostStep> openers = RangesMatching(trace, engine.trace.opens_step, MainThread(timeline));
  for (std::size_t i = 1; i < steps.size(); ++i) {
    const auto opener = FirstFrom(openers, steps[i - 1].end);
    if (opener != openers.end()) steps[i].opens = std::min(steps[i].start, opener->start);
  }
  return steps;
}

}  // namespace stepscope::timeline
