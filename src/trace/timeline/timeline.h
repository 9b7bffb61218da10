#pragma once

#include <cstdint>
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
#include "trace/passes/traits.h"
#include "trace/timeline/call_tree.h"
#include "trace/timeline/sources.h"

// A trace with what every analysis needs worked out once: its engine, its steps, each kernel's source and category,
// and the cause of each gap.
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

// One for each distinct name.
struct Kernel {
  std::string_view name;
  std::string label;
  catalog::Category category = catalog::Category::kOther;  // Judged by the use that takes most time.
  bool is_transfer = false;
};

// One for each of trace.gpu.
struct Work {
  Row kernel = 0;
  Row source = 0;
  Row stack = kNoRow;  // With layer numbers and shapes. None where the source is known by name only.
  Row step = kNoRow;   // kNoRow: in no step, such as what was queued before recording began.
  // Its own time: the part after every earlier-started event of its stream has ended. A kernel that was launched early
  // and waits for its predecessor owns only what it adds.
  Nanos own : 48 = 0;
  Attribution attribution : 8 = Attribution::kNone;
  bool in_graph : 1 = false;
  bool shapes_apply : 1 = false;  // The stack's shapes are this launch's, not those of another batch size.
};

// In a trace of CPU inference, an outermost operator or a collective. It stands where a GPU's trace has kernels.
struct HostWork {
  Nanos start = 0, end = 0;
  Row kernel = 0;
};

// Why no stream was busy. The parts add up to the gap's length.
struct Idle {
  Nanos host = 0;        // The next launch came late.
  Nanos sync = 0;        // It came late because the host had been waiting for the device.
  Nanos launch = 0;      // It was made, and the work was about to start.
  Nanos unrecorded = 0;  // Queued work sat waiting, or launches have no kernels: the file lacks something.

  Nanos late() const { return host + sync; }
  Nanos total() const { return host + sync + launch + unrecorded; }
  Idle& operator+=(const Idle& other) {
    return *this = {host + other.host, sync + other.sync, launch + other.launch, unrecorded + other.unrecorded};
  }
};

// The host's wait for the device, which answers for the first part of a gap.
struct Sync {
  Row call = 0;
  Nanos time = 0;
};

// There is about one for each kernel, so it is kept small. Timeline::IdleOf() gives its parts: in time, the sync's
// comes first, then the host's, then the rest.
struct Gap {
  Nanos late = 0;  // Until the next launch.
  Nanos queued : 63 = 0;
  bool is_unrecorded : 1 = false;
  Row next = 0;       // The GPU event that ends it.
  Row sync = kNoRow;  // Of Timeline::syncs.

  // Most gaps of a dense trace are only the moment between two queued kernels.
  bool has_culprit() const { return late > 0; }
};

// What the time between the step before and this one was.
enum class Lead : std::uint8_t {
  kNone,   // It is the recording's first.
  kWait,   // The engine had no request, or nothing says that it had.
  kShort,  // Nothing tells, but it is short, and counts to the period.
  kWork,   // The engine had requests.
};

// How a step's forward pass was launched.
enum class Replay : std::uint8_t { kEager, kPieces, kWhole };

struct Step {
  engines::Load load;
  Nanos host_start = 0, host_end = 0;  // Its marker or frame, else its launches.
  std::vector<Row> events;             // Of trace.gpu, in order of start. Empty only in a trace without any.
  // On the device, else the host's. A few small kernels that slip ahead, while earlier work runs, do not start it.
  Nanos start = 0, end = 0;
  Nanos from = 0;    // Where its period begins: at the end of the step before if the lead counts, else at `start`.
  Nanos busy = 0;    // The union of its events.
  Nanos tail = -1;   // From the end of its last collective to `end`. Negative where it has none.
  Idle idle;         // The gaps between start and end.
  Idle idle_before;  // Those between the step before and `start`.
  Lead lead = Lead::kNone;
  Replay replay = Replay::kEager;
  bool incomplete = false;  // The file lacks some of its kernels.

  Nanos span() const { return std::max(busy, end - start); }
  Nanos period() const { return end - from; }
};

// kNone: no steps were found, and the one entry of `steps` is the whole recording.
enum class StepSource : std::uint8_t { kMarkers, kFrames, kProfilerSteps, kGraphLaunches, kRepetition, kNone };
constexpr auto NamesOf(StepSource) {
  using enum StepSource;
  return std::to_array<Named<StepSource>>({{kMarkers, "markers"},
                                           {kFrames, "frames"},
                                           {kProfilerSteps, "profiler_steps"},
                                           {kGraphLaunches, "graph_launches"},
                                           {kRepetition, "repetition"},
                                           {kNone, "none"}});
}

struct Timeline {
  const model::Trace* trace = nullptr;
  int threads = 1;                          // How many the work on this trace may use.
  const engines::Engine* engine = nullptr;  // Null where it is not known.
  std::string engine_evidence;              // Such as "step markers".

  // One of each for each of trace.calls.
  std::vector<model::CallKind> call_kinds;
  std::vector<Row> call_stacks;
  CallThreads call_threads;
  std::vector<Row> lost_launches;  // Calls that launched kernels which the file lacks.

  CallTree tree;
  SourceTable sources;
  std::vector<Kernel> kernels;
  std::vector<passes::Traits> traits;  // One for each of `kernels`.
  std::vector<Work> work;
  std::vector<llm::Role> roles;     // One for each of `work`.
  std::vector<HostWork> host_work;  // In order of start. Only where the model ran on the CPU.
  std::vector<Step> steps;          // In order of time.
  StepSource step_source = StepSource::kNone;
  std::string step_caveat;
  bool stages_inferred = false;  // Some steps have their stage from their kernels.
  Nanos clock_skew = 0;   // Added to a time of the host, it gives the device's. 0 unless the clocks clearly disagree.
  std::vector<Gap> gaps;  // In order of time.
  std::vector<Sync> syncs;
  Warnings warnings;  // Beyond the trace's own.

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
  const engines::ProfilerAdvice& profiler() const { return engines::AdviceOfProfiler(trace->metadata.profiler); }
};

catalog::DeviceFacts FactsOfDevice(const model::Device& device);

}  // namespace stepscope::timeline
