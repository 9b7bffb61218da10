#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "analysis/ranks/digest.h"
#include "base/core/enum_names.h"
#include "trace/runs/run.h"

// Finds out which ranks of one server wait for which. A member of a collective waits from its own start until the last
// member's start, and the rest of its duration is transfer. If the members finish together, that follows from their
// durations alone. Otherwise their clocks are aligned first.
namespace stepscope::ranks {

// The own time of communication kernels.
struct Times {
  Nanos transfer = 0;   // After the last rank had arrived.
  Nanos wait = 0;       // Before the last rank had arrived.
  Nanos unmatched = 0;  // No other trace shows the collective, so it cannot be split.
  Nanos one_way = 0;    // Sends, receives and broadcasts, including pipeline bubbles. These are never split.

  Nanos collective() const { return transfer + wait + unmatched + one_way; }
  Times& operator+=(const Times& other);
  Times Per(std::int64_t count) const;
};

// One rank's totals over the run.
struct Rank {
  int rank = 0;
  engines::Coordinates coordinates;
  Times times;
  std::int64_t matched = 0;  // The number of matched collectives.
  std::int64_t last = 0;     // The number at which it arrived last.
  Nanos caused = 0;          // The time in which all other ranks of a group waited for it alone.
};

// One rank's means per step. Only steps with matched collectives count, unless there are none.
struct StageRank {
  int rank = 0;
  std::int64_t steps = 0;
  Nanos span = 0, period = 0, compute = 0, host_idle = 0, caused = 0;
  Times times;
};

// One communication kernel in one stage.
struct CollectiveKernel {
  std::string name, label;
  Times times;  // Per step, as the mean over the ranks that run it.
};

struct StageRanks {
  Stage stage = Stage::kOther;
  std::vector<StageRank> ranks;
  std::vector<CollectiveKernel> collectives;  // Largest first.
  Nanos recoverable = 0;                      // The saving per step if the straggler kept pace, or 0 without one.
};

// Ranks whose collectives were matched with each other.
struct Group {
  std::vector<int> ranks;
  std::string basis;  // The evidence that they belong together, such as "collective arguments".
  std::int64_t collectives = 0;
  Nanos transfer = 0, wait = 0;  // Totals, as the mean over its ranks.
};

// A kernel's time per step on one rank, and its median on the other ranks of the group in the same steps.
struct Imbalance {
  std::string name, label;
  catalog::Category category = catalog::Category::kOther;
  Stage stage = Stage::kOther;
  int rank = 0;
  Nanos time = 0, others = 0;

  Nanos excess() const { return time - others; }
};

// The rank of a group that is latest at the collectives around one layer's experts. Times are means per step.
struct LateLayer {
  Stage stage = Stage::kOther;
  int layer = 0;
  int rank = 0;    // It waits least there.
  Nanos late = 0;  // How much longer the median of the other ranks waits.
  // The time of the experts' kernels on that rank, and its median on the others.
  Nanos experts = 0, others_experts = 0;
};

enum class Cause : std::uint8_t { kUnknown, kKernels, kHost, kBoth };
constexpr auto NamesOf(Cause) {
  using enum Cause;
  return std::to_array<Named<Cause>>({{kUnknown, "unknown"}, {kKernels, "kernels"}, {kHost, "host"}, {kBoth, "both"}});
}

struct Straggler {
  int rank = 0;
  Cause cause = Cause::kUnknown;
  std::int64_t late_steps = 0, steps = 0;  // It held up the others in `late_steps` of its matched `steps`.
  // The remaining fields describe the stage in which it cost most. Their times are per step, and are the excess over
  // the other ranks of its group.
  Stage stage = Stage::kOther;
  Nanos extra_compute = 0, extra_host_idle = 0;
  std::vector<Imbalance> kernels;   // Largest excess first.
  std::vector<Digest::Site> sites;  // Empty without Python stacks.
  std::string culprit;              // The first of `sites` if it explains the extra host time, or else empty.
};

// One trace's steps, for the heat map and for aligning timelines.
struct TraceSteps {
  struct Step {
    Stage stage = Stage::kOther;
    Nanos start = 0;  // On the file's own clock.
    Nanos span = 0, period = 0;
    Nanos busy = 0;  // Without communication.
    Times times;
    bool matched = false;  // If no collective was matched, transfer and waiting are not known.
  };
  std::string path;
  int rank = 0;
  int recording = 0;
  // How far its clock, including the base time, is ahead of that of `clock_reference`, which is the lowest rank that
  // collectives tie it to. It is not known if no collective ties it to another rank.
  std::optional<Nanos> clock_offset;
  int clock_reference = 0;
  std::vector<Step> steps;
};

struct Result {
  std::optional<Straggler> straggler;
  std::string verdict;  // Sentences that name the straggler and the cause, or say why there is none.
  std::vector<std::string> caveats;
  std::vector<int> missing_ranks;  // If there are any, waiting is a lower bound and transfer an upper bound.
  std::vector<Rank> ranks;
  std::vector<StageRanks> stages;
  std::vector<Group> groups;
  std::vector<Imbalance> imbalance;    // Each kernel on its slowest rank, with the largest excess first.
  std::vector<LateLayer> late_layers;  // In order of stage, group and layer.
  std::vector<timeline::Decision> decisions;
  std::vector<TraceSteps> traces;  // In the order given.
};

using Traces = std::vector<std::pair<runs::Identity, const Digest*>>;

// Returns nothing if all traces are of one rank.
std::optional<Result> Compare(const Traces& traces, const std::vector<int>& missing_ranks);

}  // namespace stepscope::ranks
