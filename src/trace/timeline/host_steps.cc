#include <fmt/core.h>

#include <algorithm>

#include "knowledge/engines/trace_traits.h"
#include "trace/timeline/named_spans.h"
#include "trace/timeline/phases.h"

// Finds steps on the host. It uses the engine's step markers, else the engine's Python frames, else the profiler's own
// ProfilerStep ranges. The patterns come from resources/engines/*/trace.toml.
//
// A marker wraps one forward pass, which is not always one step. Nested markers are first merged, and markers around
// sampling are dropped. The draft and verify passes of speculative decoding are then joined into one step.
namespace stepscope::timeline {
namespace {

using engines::Part;

// One marked forward pass.
struct ForwardPass : HostStep {
  Part part = Part::kWhole;
  bool shared = false;   // Several engines write this kind of marker.
  bool samples = false;  // The marker's name says that it wraps sampling.
};

std::vector<HostStep> RangesMatching(const model::Trace& trace, const Pattern& pattern, Row thread = kNoRow) {
  std::vector<HostStep> ranges;
  for (const Window& span : SpansMatching(trace, pattern, {.thread = thread})) {
    ranges.push_back({span.start, span.start, span.end});
  }
  return ranges;
}

auto FirstFrom(const std::vector<HostStep>& ranges, Nanos time) {
  return std::ranges::lower_bound(ranges, time, {}, &HostStep::start);
}

bool AnyStartsIn(const std::vector<HostStep>& ranges, const HostStep& step) {
  const auto first = FirstFrom(ranges, step.start);
  return first != ranges.end() && first->start < step.end;
}

// Merges two markers that wrap the same forward pass. A verify marker or the engine's own marker takes precedence over
// a shared one, and the other marker supplies any missing figures.
void MergeNested(ForwardPass& outer, ForwardPass inner) {
  outer.end = std::max(outer.end, inner.end);
  if (inner.part == Part::kVerify || (outer.shared && !inner.shared && inner.load.stage != Stage::kOther)) {
    std::swap(outer.load, inner.load);
    outer.part = inner.part;
    outer.shared = false;
    // A draft pass has fewer tokens than the step that the outer marker describes.
    if (inner.load.tokens) outer.load.tokens = inner.load.tokens;
  }
  outer.load.speculative |= inner.load.speculative;
  if (!outer.load.batch) outer.load.batch = inner.load.batch;
  if (!outer.load.tokens && outer.part != Part::kVerify) outer.load.tokens = inner.load.tokens;
  if (!outer.load.prefill_lengths) outer.load.prefill_lengths = inner.load.prefill_lengths;
  if (!outer.load.decode_lengths) outer.load.decode_lengths = inner.load.decode_lengths;
}

// Drops the markers that wrap sampling, since launches after a pass belong to its step anyway. Some engines give
// sampling the same marker as the pass before it. It is then recognised by launching less than a quarter as many GPU
// events or, if the pass launched none, by lasting less than a quarter as long.
void DropSamplingMarkers(const Timeline& timeline, std::vector<ForwardPass>& forwards) {
  constexpr int kMinPassToSampling = 4;
  const bool repeats = timeline.engine != nullptr && timeline.engine->trace.marks_sampling;
  const auto work = [&calls = timeline.trace->calls](const ForwardPass& forward) {
    std::int64_t events = 0;
    auto call = std::ranges::partition_point(calls, [&](const model::Call& c) { return c.start < forward.start; });
    for (; call != calls.end() && call->start < forward.end; ++call) events += call->gpu_events;
    return events;
  };
  const auto is_much_smaller = [&](const ForwardPass& forward, const ForwardPass& pass) {
    const std::int64_t of_pass = work(pass);
    return of_pass > 0 ? kMinPassToSampling * work(forward) < of_pass
                       : kMinPassToSampling * (forward.end - forward.start) < pass.end - pass.start;
  };
  std::vector<ForwardPass> passes;
  bool sampled = true;
  for (const ForwardPass& forward : forwards) {
    const bool same_load =
        !sampled && passes.back().load.stage == forward.load.stage && passes.back().load.batch == forward.load.batch;
    sampled = forward.samples || (repeats && same_load && is_much_smaller(forward, passes.back()));
    if (!sampled) passes.push_back(forward);
  }
  forwards = std::move(passes);
}

// A draft's marker does not say which step it serves. The first draft pass after a target pass extends the draft
// model's cache, and so ends that step. Any further draft passes begin the next step.
void ClassifyDrafts(std::vector<ForwardPass>& forwards) {
  bool follows_pass = false;
  for (ForwardPass& forward : forwards) {
    const bool drafts = forward.part == Part::kDraft;
    if (drafts) forward.part = follows_pass ? Part::kAfter : Part::kWhole;
    follows_pass = !drafts;
  }
}

std::vector<ForwardPass> MarkedForwards(Timeline& timeline) {
  const model::Trace& trace = *timeline.trace;
  model::PerName<std::optional<engines::Marker>> markers;
  std::vector<ForwardPass> all;
  for (const model::Thread& thread : trace.threads) {
    for (const model::Span& span : thread.annotations) {
      const auto& marker = markers.Get(span.name, [&] { return engines::ReadMarker(trace[span.name]); });
      if (!marker || (marker->load.batch == 0 && !marker->rule->stage)) continue;  // The scheduler had nothing to run.
      all.push_back({{span.start, span.start, span.end(), marker->load},
                     marker->rule->part,
                     marker->rule->shared,
                     trace[span.name].ends_with("] sample")});
      if (!marker->rule->caveat.empty()) timeline.step_caveat = marker->rule->caveat;
    }
  }
  std::ranges::stable_sort(all, kOuterFirst);
  std::vector<ForwardPass> forwards;
  for (const ForwardPass& forward : all) {
    if (!forwards.empty() && forward.start < forwards.back().end) {
      MergeNested(forwards.back(), forward);
    } else {
      forwards.push_back(forward);
    }
  }
  DropSamplingMarkers(timeline, forwards);
  ClassifyDrafts(forwards);
  return forwards;
}

// Joins forward passes into steps. Passes inside one `enclosing` range are one step. Without such ranges, a speculative
// decode step is some draft passes, a verify pass and a final draft pass, and a speculative prefill is followed by the
// draft model's prefill of the same tokens.
std::vector<HostStep> JoinForwards(const std::vector<ForwardPass>& forwards, const std::vector<HostStep>& enclosing) {
  const bool verifies = std::ranges::count(forwards, Part::kVerify, &ForwardPass::part) > 0;
  const bool drafts = std::ranges::count(forwards, Part::kAfter, &ForwardPass::part) > 0;
  std::vector<HostStep> steps;
  bool verified = false;
  int passes = 0;
  for (const ForwardPass& forward : forwards) {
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

// Returns the frames that stand for steps. If they are not on the launching thread, the scheduler only hands batches to
// that thread, so the launching thread's prefill and decode frames are preferred.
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
  KeepOutermost(steps);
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
    // Verifying a draft runs the same code as a prefill, but it is a decode step.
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
  const auto record = [&](std::string_view source, std::string_view if_absent) {
    timeline.decisions.push_back(
        {"steps", "", fmt::format("{} {}", steps.empty() ? "not from" : "from", source),
         steps.empty() ? std::string(if_absent)
                       : fmt::format("The trace's {} delimit {}.", source, FormatCount(std::ssize(steps), "step"))});
  };
  timeline.step_source = StepSource::kMarkers;
  record("step markers", "No range in the trace has the name of an engine's step marker.");
  if (steps.empty()) {
    steps = StepsFromFrames(timeline, engine);
    timeline.step_source = StepSource::kFrames;
    record("Python frames", trace.has_stacks() ? "No frame is of a function that is known to run one step."
                                               : "The trace has no Python stacks.");
  }
  if (steps.empty()) {
    static const Pattern kProfilerStep("^ProfilerStep#");
    steps = RangesMatching(trace, kProfilerStep);
    timeline.step_source = steps.empty() ? StepSource::kNone : StepSource::kProfilerSteps;
    record("ProfilerStep ranges", "The trace has no ProfilerStep ranges.");
  }

  // Only the launching thread's ranges count, because it launches work some time after another thread has prepared it.
  const std::vector<HostStep> preparations = RangesMatching(trace, engine.trace.opens_step, MainThread(timeline));
  for (std::size_t i = 1; i < steps.size(); ++i) {
    const auto preparation = FirstFrom(preparations, steps[i - 1].end);
    if (preparation != preparations.end()) steps[i].prepare_start = std::min(steps[i].start, preparation->start);
  }
  return steps;
}

}  // namespace stepscope::timeline
