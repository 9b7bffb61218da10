#include "trace/synth/simulate.h"

#include <algorithm>
#include <array>
#include <cassert>
#include <cmath>
#include <utility>

#include "trace/synth/dialect.h"
#include "trace/synth/steps.h"

namespace stepscope::synth {
namespace {

constexpr Nanos kFirstStep = 50'000;
constexpr Nanos kCallTime = 1'000, kLaunchTime = 4'000, kReplayTime = 25'000;
constexpr Nanos kLaunchLatency = 1'500;  // From the call's return to the kernel's start on an idle device.
constexpr Nanos kEagerGap = 900, kNodeGap = 250;
constexpr Nanos kEarlyStart = 1'000;  // An early kernel starts this long after the one before it began its work.
constexpr Nanos kFinishSpread = 300;  // The members of a collective end within this of each other.

// Simulates one rank's host thread and its two streams.
class RankSimulator {
 public:
  RankSimulator(const Options& options, int rank, Timeline* timeline)
      : options_(options), rank_(rank), timeline_(timeline) {}

  void Load(Program program, int step) {
    program_ = std::move(program);
    next_ = 0;
    step_ = step;
    launches_ = 0;
    earlier_step_end_ = free_[0];
  }

  // Runs to the end of the program, or to a collective whose other members have not all arrived.
  void Advance() {
    for (; next_ < program_.size(); ++next_) {
      Instruction& instruction = program_[next_];
      if (!waiting_) Begin(instruction);
      if (instruction.action == Action::kLaunch || instruction.action == Action::kNode) {
        waiting_ = instruction.kernel.collective && completed_ == timings.size();
        if (waiting_) return;
        Execute(instruction);
      }
      host_ += instruction.duration;
    }
  }

  // Returns the collective that the rank is waiting at, or null.
  const Kernel* waiting_at() const {
    return waiting_ && completed_ == timings.size() ? &program_[next_].kernel : nullptr;
  }
  bool done() const { return next_ == program_.size(); }
  Nanos arrival() const { return start_; }
  Nanos now() const { return std::max({host_, free_[0], free_[1]}); }

  void Enter(SpanKind kind, std::string name, std::string detail) {
    const int parent = Innermost(SpanKind::kFrame, SpanKind::kModule);
    open_.push_back(static_cast<int>(timeline_->spans.size()));
    timeline_->spans.push_back({kind, std::move(name), std::move(detail), {host_, host_}, parent});
  }

  std::vector<CollectiveTiming> timings;

 private:
  int Innermost(SpanKind one, SpanKind other) const {
    const auto found = std::find_if(open_.rbegin(), open_.rend(), [&](int index) {
      const SpanKind kind = timeline_->spans[index].kind;
      return kind == one || kind == other;
    });
    return found == open_.rend() ? -1 : *found;
  }

  void Call(std::string name, Nanos end, bool launches = false, const Kernel* kernel = nullptr) {
    if (timeline_) {
      const int owner = Innermost(SpanKind::kOperator, SpanKind::kOperator);
      const bool named = kernel && kernel->copy_bytes == 0;
      timeline_->calls.push_back({std::move(name), {host_, end}, owner, launches, named ? kernel->name : ""});
      if (kernel && kernel->collective) timeline_->spans[owner].collective = kernel->collective;
    }
    host_ = end;
    if (!launches) return;
    ++launches_;
    node_ = 0;
    ready_ = host_ + kLaunchLatency;
  }

  std::string LaunchCall(const Kernel& kernel) const {
    if (kernel.copy_bytes > 0) return RuntimeCall(options_, "MemcpyAsync");
    if (!kernel.by_driver) return RuntimeCall(options_, "LaunchKernel");
    return options_.vendor == Vendor::kRocm ? "hipExtModuleLaunchKernel" : "cuLaunchKernelEx";
  }

  // Does the part of an instruction that does not depend on another rank.
  void Begin(Instruction& instruction) {
    const Nanos free = free_[instruction.side_stream];
    switch (instruction.action) {
      case Action::kEnter:
        Enter(instruction.span, std::move(instruction.name), std::move(instruction.detail));
        break;
      case Action::kLeave:
        timeline_->spans[open_.back()].time.end = host_;
        open_.pop_back();
        break;
      case Action::kWork:
        break;
      case Action::kCall:
        Call(instruction.name, host_ + kCallTime);
        break;
      case Action::kLaunch:
      case Action::kCapture:
        Call(LaunchCall(instruction.kernel), host_ + kLaunchTime, instruction.action == Action::kLaunch,
             &instruction.kernel);
        start_ = std::max(ready_, free + kEagerGap);
        break;
      case Action::kReplay:
        Call(RuntimeCall(options_, "GraphLaunch"), host_ + kReplayTime, true);
        break;
      case Action::kNode:
        start_ = std::max(ready_, free + (options_.vendor == Vendor::kRocm ? 0 : kNodeGap));
        break;
      case Action::kFork:
        free_[1] = std::max(free_[0], free_[1]);
        break;
      case Action::kJoin:
        free_[0] = std::max(free_[0], free_[1]);
        break;
      case Action::kDrain:
        Call(RuntimeCall(options_, "StreamSynchronize"), std::max(host_, free_[0]) + kCallTime);
        break;
      case Action::kAwaitEarlier:
        Call(RuntimeCall(options_, "EventSynchronize"), std::max(host_, earlier_step_end_) + kCallTime);
        break;
    }
  }

  void Execute(Instruction& instruction) {
    Nanos wait = 0, work = instruction.kernel.duration;
    if (instruction.kernel.collective) {
      const CollectiveTiming& timing = timings[completed_++];
      wait = timing.last_arrival - start_;
      work = timing.transfer + static_cast<Nanos>(Mix(timing.last_arrival + rank_) % kFinishSpread);
    }
    const Nanos end = free_[instruction.side_stream] = start_ + wait + work;
    const bool is_kernel = instruction.kernel.copy_bytes == 0;
    const Nanos earlier = std::exchange(began_[instruction.side_stream], is_kernel ? start_ : end);
    const bool early = options_.early_launch && is_kernel && !instruction.kernel.collective;
    const Nanos recorded_start = early ? std::min(start_, std::max(ready_, earlier + kEarlyStart)) : start_;
    if (!timeline_) return;
    const auto hides = [&](const MissingKernels& fault) {
      const int offset = launches_ - 1 - fault.first_launch;
      return Selects(fault.rank, rank_) && Selects(fault.step, step_) && offset >= 0 && offset < fault.launches;
    };
    timeline_->events.push_back(
        {.kernel = std::move(instruction.kernel),
         .time = {recorded_start, end},
         .call = static_cast<int>(timeline_->calls.size()) - 1,
         .step = step_,
         .node = instruction.action == Action::kNode ? node_++ : -1,
         .side_stream = instruction.side_stream,
         .in_forward = instruction.in_forward,
         .missing = std::any_of(options_.missing_kernels.begin(), options_.missing_kernels.end(), hides),
         .wait = wait});
  }

  const Options& options_;
  int rank_;
  Timeline* timeline_;  // Null when only the timing is wanted.
  Program program_;
  std::size_t next_ = 0, completed_ = 0;
  bool waiting_ = false;
  int step_ = 0, launches_ = 0, node_ = 0;
  Nanos host_ = kFirstStep, ready_ = 0, start_ = 0, earlier_step_end_ = 0;
  std::array<Nanos, 2> free_{};   // The time at which each stream runs out of work.
  std::array<Nanos, 2> began_{};  // The time at which each stream's latest kernel began its work.
  std::vector<int> open_;
};

// Completes the collective that `simulator` waits at, if all of its members have arrived.
void TryToComplete(const RankSimulator& simulator, std::vector<RankSimulator>& simulators) {
  const Kernel* kernel = simulator.waiting_at();
  if (!kernel) return;
  CollectiveTiming timing{.transfer = kernel->duration};
  for (const int member : kernel->collective->members) {
    const Kernel* theirs = simulators[member].waiting_at();
    if (!theirs || theirs->collective->members != kernel->collective->members) return;
    timing.last_arrival = std::max(timing.last_arrival, simulators[member].arrival());
  }
  for (const int member : kernel->collective->members) simulators[member].timings.push_back(timing);
}

void SkewClock(const Clock& clock, Timeline& timeline) {
  const auto skew = [&](Interval& time) {
    for (Nanos* edge : {&time.start, &time.end}) {
      *edge += clock.offset + std::llround(static_cast<double>(*edge) * clock.drift_ppm / 1e6);
    }
  };
  for (HostSpan& span : timeline.spans) skew(span.time);
  for (HostCall& call : timeline.calls) skew(call.time);
  for (DeviceEvent& event : timeline.events) skew(event.time);
  skew(timeline.window);
}

}  // namespace

std::vector<std::vector<CollectiveTiming>> TimeCollectives(const Options& options) {
  std::vector<RankSimulator> simulators;
  simulators.reserve(options.ranks());
  for (int rank = 0; rank < options.ranks(); ++rank) simulators.emplace_back(options, rank, nullptr);
  for (int step = 0; options.ranks() > 1 && step < static_cast<int>(options.steps.size()); ++step) {
    for (int rank = 0; rank < options.ranks(); ++rank)
      simulators[rank].Load(BuildStep(options, rank, step, false), step);
    // All members of a group reach its collectives in the same order, so each round completes at least one.
    while (!std::all_of(simulators.begin(), simulators.end(),
                        [](const RankSimulator& simulator) { return simulator.done(); })) {
      for (RankSimulator& simulator : simulators) simulator.Advance();
      for (const RankSimulator& simulator : simulators) TryToComplete(simulator, simulators);
    }
  }
  std::vector<std::vector<CollectiveTiming>> timings;
  timings.reserve(simulators.size());
  for (RankSimulator& simulator : simulators) timings.push_back(std::move(simulator.timings));
  return timings;
}

Timeline Record(const Options& options, int rank, const std::vector<CollectiveTiming>& timings) {
  const Dialect& dialect = DialectOf(options.engine);
  Timeline timeline;
  RankSimulator simulator(options, rank, &timeline);
  simulator.timings = timings;
  simulator.Enter(SpanKind::kFrame, dialect.Frame(options.run_ahead ? dialect.loop : dialect.serial_loop), {});
  for (int step = 0; step < static_cast<int>(options.steps.size()); ++step) {
    simulator.Load(BuildStep(options, rank, step, true), step);
    simulator.Advance();
    assert(simulator.done());
  }
  // The engine's loop was running before the recording, and outlasts it.
  timeline.spans.front().time = timeline.window = {0, simulator.now() + kFirstStep};
  for (const Clock& clock : options.clocks) {
    if (clock.rank == rank) SkewClock(clock, timeline);
  }
  return timeline;
}

Timeline RecordCapture(const Options& options, const Program& program) {
  Timeline timeline;
  RankSimulator simulator(options, 0, &timeline);
  simulator.Load(program, 0);
  simulator.Advance();
  timeline.window = {0, simulator.now() + kFirstStep};
  return timeline;
}

}  // namespace stepscope::synth
