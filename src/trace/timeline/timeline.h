#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "knowledge/catalog/catalog.h"
#include "knowledge/engines/marker.h"
#include "knowledge/engines/profiler_advice.h"
#include "knowledge/engines/stage.h"
#include "knowledge/llm/role.h"
#include "trace/model/calls.h"
#include "trace/model/trace.h"
#include "trace/passes/passes.h"
#include "trace/timeline/call_tree.h"
#include "trace/timeline/decision.h"
#include "trace/timeline/sources.h"

// A timeline is a trace together with everything that is inferred from it once for all analyses: its engine, its steps
// and their periods, each kernel's source, category and role, and the cause of each gap. BuildTimeline() makes one.
namespace stepscope::timeline {

using engines::Stage;

// How a GPU event got its source.
enum class Attribution : std::uint8_t {
  kNone,
  kLaunch,     // From its own launch.
  kPosition,   // The n-th node of a replayed graph is the n-th launch of its capture.
  kAlignment,  // By aligning the step's kernels with those of a mapping trace.
  kName,       // From what all launches of that name in a mapping trace have in common.
};
constexpr auto NamesOf(Attribution) {
  using enum Attribution;
  return std::to_array<Named<Attribution>>(
      {{kNone, "none"}, {kLaunch, "launch"}, {kPosition, "position"}, {kAlignment, "alignment"}, {kName, "name"}});
}
inline constexpr std::size_t kAttributionCount = kNamesOf<Attribution>.size();

// One distinct kernel name.
struct Kernel {
  std::string_view name;
  std::string label;
  catalog::Category category = catalog::Category::kOther;  // It is decided by the source that has the most time.
  bool is_transfer = false;
};

// What is inferred about one of trace.gpu.
struct Work {
  Row kernel = 0;
  Row source = 0;
  Row stack = kNoRow;  // It has layer numbers and shapes. kNoRow if the source was mapped by name.
  Row step = kNoRow;   // kNoRow if it is in no step, such as work queued before the recording.
  // Own time is the part of the event after every earlier-started event on its stream has ended. A kernel that starts
  // early and waits for its predecessor owns only the time that it adds.
  Nanos own : 48 = 0;
  Attribution attribution : 8 = Attribution::kNone;
  bool in_graph : 1 = false;
  bool shapes_apply : 1 = false;  // The stack's shapes are this launch's, not another batch size's.
};

// In a trace of CPU inference, an outermost operator or a collective. It takes the place of a kernel.
struct HostWork {
  Nanos start = 0, end = 0;
  Row kernel = 0;
};

// Time in which no stream was busy, by cause. gaps.cc explains how it is split.
struct Idle {
  Nanos host = 0;        // The host made the next launch late.
  Nanos sync = 0;        // The launch was late because the host had been waiting for the device.
  Nanos launch = 0;      // The launch had been made, and its work was about to start.
  Nanos unrecorded = 0;  // The device was probably running work that the file lacks.

  Nanos late() const { return host + sync; }
  Nanos total() const { return host + sync + launch + unrecorded; }
  Idle& operator+=(const Idle& other) {
    return *this = {host + other.host, sync + other.sync, launch + other.launch, unrecorded + other.unrecorded};
  }
};

// A call in which the host waited for the device, and the part of a gap that is blamed on it.
struct Sync {
  Row call = 0;
  Nanos time = 0;
};

// An interval in which no stream was busy. There is about one for each kernel, so it is kept small, and
// Timeline::IdleOf() derives its causes. In order of time they are `sync`, `host`, and then `launch` or `unrecorded`.
struct Gap {
  Nanos late = 0;         // From the gap's start to the launch of `next`.
  Nanos queued : 63 = 0;  // From that launch to the gap's end.
  bool is_unrecorded : 1 = false;
  Row next = 0;       // The GPU event that ends the gap.
  Row sync = kNoRow;  // A row of Timeline::syncs.

  // This is false for most gaps in a dense trace, which are only the moment between two queued kernels.
  bool has_late_launch() const { return late > 0; }
};

// Whether the engine had requests between the previous step and this one.
enum class PrecedingGap : std::uint8_t {
  kNone,         // This is the recording's first step.
  kNoRequests,   // It had none, or nothing shows that it had any. The gap is not part of the period.
  kShort,        // It is not known, but the gap is short, so it is part of the period.
  kHasRequests,  // It had requests, so the gap is part of the period.
};

// How a step's forward pass was launched.
enum class Replay : std::uint8_t { kEager, kPieces, kWhole };

struct Step {
  engines::Load load;
  Nanos host_start = 0, host_end = 0;  // The times of its marker or frame, or else of its launches.
  std::vector<Row> events;             // Rows of trace.gpu, sorted by start. Empty only if the trace has no GPU events.
  // On the device's clock, or the host's if there are no GPU events. `start` ignores small kernels that run ahead.
  Nanos start = 0, end = 0;
  // The previous step's end if the gap between them is part of the period, and otherwise `start`.
  Nanos period_start = 0;
  Nanos busy = 0;    // The union of its events.
  Nanos tail = -1;   // From the end of its last collective to `end`. Negative if it has no collective.
  Idle idle;         // The gaps between start and end.
  Idle idle_before;  // The gaps between the previous step and `start`.
  PrecedingGap preceding_gap = PrecedingGap::kNone;
  Replay replay = Replay::kEager;
  bool incomplete = false;  // The file lacks some of its kernels.
  bool warms_up = false;    // It is part of start-up: it waits for code to be loaded, compiled or captured.

  Nanos span() const { return std::max(busy, end - start); }
  Nanos period() const { return end - period_start; }
};

// What a recording holds before serving begins. It starts with the first GPU event. start_up.cc explains the rules.
struct StartUp {
  Nanos loading = 0;  // The time before the first step, if weights were copied or graphs were captured in it.
  std::int64_t weight_bytes = 0, captured_graphs = 0;
  Nanos warm_up = 0;  // The time from then to the end of the last step that warms up.
  std::int64_t warm_up_steps = 0;
  // Figures about the whole recording start here, on the device's clock. If all steps warm up, they are included.
  Nanos serving_start = INT64_MIN;
  Nanos busy = 0;  // The GPU's busy time before `serving_start`.

  Nanos total() const { return loading + warm_up; }
};

// With kNone, no steps were found, and the only entry of `steps` is the whole recording.
enum class StepSource : std::uint8_t {
  kMarkers,
  kFrames,
  kProfilerSteps,
  kGraphLaunches,
  kRepetition,
  kStepStart,
  kNone
};
constexpr auto NamesOf(StepSource) {
  using enum StepSource;
  return std::to_array<Named<StepSource>>({{kMarkers, "markers"},
                                           {kFrames, "frames"},
                                           {kProfilerSteps, "profiler_steps"},
                                           {kGraphLaunches, "graph_launches"},
                                           {kRepetition, "repetition"},
                                           {kStepStart, "step_start"},
                                           {kNone, "none"}});
}

struct Timeline {
  const model::Trace* trace = nullptr;
  int threads = 1;                          // How many threads an analysis of this trace may use.
  const engines::Engine* engine = nullptr;  // Null if it is not known.
  std::string engine_evidence;              // Such as "step markers".

  // These three are indexed like trace.calls.
  std::vector<model::CallKind> call_kinds;
  std::vector<Row> call_stacks;
  CallThreads call_threads;
  std::vector<Row> lost_launches;  // Calls whose kernels the file lacks.

  CallTree tree;
  SourceTable sources;
  std::vector<Kernel> kernels;
  std::vector<passes::KernelTraits> traits;  // One for each of `kernels`.
  std::vector<Work> work;
  std::vector<llm::Role> roles;     // One for each of `work`.
  std::vector<HostWork> host_work;  // Sorted by start. Empty unless the model ran on the CPU.
  std::vector<Step> steps;          // In order of time.
  // One for each of `steps`, with positions in launch order. Steps with the same launches may share one.
  std::vector<std::shared_ptr<const passes::Structure>> structures;
  StepSource step_source = StepSource::kNone;
  std::string step_caveat;
  StartUp start_up;
  bool stages_inferred = false;  // Some steps got their stage from their kernels.
  Nanos clock_skew = 0;          // The device's clock minus the host's. It is 0 unless they clearly disagree.
  std::vector<Gap> gaps;         // In order of time.
  std::vector<Sync> syncs;
  std::vector<Decision> decisions;
  Warnings warnings;  // These are in addition to the trace's own.

  bool has_steps() const { return step_source != StepSource::kNone; }
  const Kernel& KernelOf(Row event) const { return kernels[work[event].kernel]; }
  Nanos OwnTime(Row event) const { return work[event].own; }
  Row SourceOfCall(Row call) const { return sources.OfKnownStack(call_stacks[call]); }
  Nanos StartOf(const Gap& gap) const { return EndOf(gap) - gap.queued - gap.late; }
  Nanos EndOf(const Gap& gap) const { return trace->gpu[gap.next].start; }
  Idle IdleOf(const Gap& gap) const {
    const Nanos sync = gap.sync == kNoRow ? 0 : syncs[gap.sync].time, queued = gap.queued;
    return {gap.late - sync, sync, gap.is_unrecorded ? 0 : queued, gap.is_unrecorded ? queued : 0};
  }
  catalog::KernelFacts FactsOf(Row kernel, Row source) const;
  std::string_view engine_id() const { return engine != nullptr ? std::string_view(engine->id) : ""; }
  const engines::ProfilerAdvice& profiler() const { return engines::FindProfilerAdvice(trace->metadata.profiler); }
};

catalog::DeviceFacts FactsOfDevice(const model::Device& device);

}  // namespace stepscope::timeline
