#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analysis/diff/digest.h"
#include "base/core/enum_names.h"
#include "diagnosis/results/gate.h"
#include "diagnosis/results/server_settings.h"
#include "trace/runs/run.h"

// Compares the traces of two runs, per step.
//
// Each trace is reduced to a Digest as it is read. Steps are grouped by stage, batch size and tokens (step_groups.h),
// and only groups that both runs have are compared. Each time is estimated with its noise (estimate.h). Kernels are
// matched by name, and a kernel that vanished is matched to its replacement (replacements.h).
namespace stepscope::diff {

template <typename T>
struct Both {
  T before{}, after{};

  T& operator[](int side) { return side == 0 ? before : after; }
  const T& operator[](int side) const { return side == 0 ? before : after; }
};

// With fewer steps than this on either side, a change cannot be distinguished from noise.
inline constexpr std::int64_t kMinSteps = 3;

using results::Gate;
using results::GateState;
using results::Verdict;

// A time per step on both sides.
struct Change : Both<Nanos> {
  // The largest difference that the spread between steps or runs explains. Empty with one step per side.
  std::optional<Nanos> noise;
  std::optional<Nanos> run_noise;  // The noise between runs alone. Empty with one run per side.
  Verdict verdict = Verdict::kTooFewSteps;

  Nanos delta() const { return after - before; }
  double share() const { return Share(delta(), before); }
  bool significant() const { return verdict == Verdict::kSlower || verdict == Verdict::kFaster; }
};

struct CategoryChange {
  catalog::Category category = catalog::Category::kOther;
  Change time;
};

struct RoleChange {
  llm::Role role = llm::Role::kNone;
  Change time;
};

enum class KernelStatus : std::uint8_t { kKept, kNew, kVanished, kReplaced };
constexpr auto NamesOf(KernelStatus) {
  using enum KernelStatus;
  return std::to_array<Named<KernelStatus>>(
      {{kKept, "kept"}, {kNew, "new"}, {kVanished, "vanished"}, {kReplaced, "replaced"}});
}

struct KernelChange {
  Digest::Kernel kernel;
  KernelStatus status = KernelStatus::kKept;
  // The vanished kernels whose work it took over, largest first. Their time is in `time.before`.
  std::vector<Digest::Kernel> replaces;
  std::string module, operation;  // These are of its largest use, or of the largest use that it took over.
  // The roles with a notable share of its time after the change, or before it if the kernel vanished, largest first.
  std::vector<llm::Role> roles;
  Change time;
  Both<double> launches;  // Per step.
};

// All kernels of one module and operator.
struct OperatorChange {
  std::string module, operation;
  Change time;
};

// The steps of one batch size and number of tokens. One side may have none.
struct LoadChange {
  std::optional<std::int64_t> batch, tokens;
  bool speculative = false;
  std::string server;                       // Empty unless both runs have several servers.
  Both<std::vector<Nanos>> spans, periods;  // In order of time.
  Change period;                            // The median periods, with 0 for a side without steps.

  bool compared() const { return !spans.before.empty() && !spans.after.empty(); }
};

struct StageChange {
  Stage stage = Stage::kOther;
  std::vector<LoadChange> loads;  // The compared loads come first.
  std::string why_not;            // Why no load was compared, in which case the fields below are empty.
  Both<std::int64_t> steps;       // The number of compared steps.
  // Each is the weighted mean of the loads' medians, so that a change in any load shows.
  Change period, span, busy, idle;
  std::optional<Change> between;
  std::optional<Change> unprofiled;  // The period without the profiler, if the user gave it.
  bool inflated = false;             // The GPU of one side mostly waits for its host, which the profiler slows.
  // In these lists, the largest change comes first.
  std::vector<CategoryChange> categories;
  std::vector<RoleChange> roles;  // Empty unless both sides have roles.
  std::vector<KernelChange> kernels;
  std::vector<OperatorChange> operators;

  bool compared() const { return why_not.empty(); }
};

struct RankChange {
  int rank = 0;
  Stage stage = Stage::kOther;
  Change period;
  Both<Nanos> compute;  // Kernel time without communication, since waiting in collectives hides which rank is slow.
};

struct Result {
  Both<runs::Identity> shown;  // The first trace of the rank that `stages` describes.
  Both<int> rank_count, run_count;
  Both<bool> has_steps;  // The side has steps with GPU events, or both sides have steps of CPU inference.
  bool on_host = false;
  std::string rank_reason;  // Why that rank was chosen, if there was a choice.
  std::vector<StageChange> stages;
  std::vector<RankChange> ranks;  // Empty unless both sides have several ranks.
  Both<bool> has_arguments;
  std::vector<results::SettingChange> arguments;
  std::optional<Gate> gate;
  std::vector<std::string> caveats;
  Warnings warnings;
};

struct Options {
  std::optional<int> rank;
  double min_share = 0.01;                // Rows below this share of a step's kernel time on both sides are left out.
  std::optional<double> fail_above;       // The gate's threshold, as a share.
  std::optional<Both<Nanos>> step_times;  // The decode steps without the profiler.
};

using Run = runs::Run<Digest>;
// Repeats of one configuration. There is at least one, and the first supplies the ranks and the server arguments.
using Runs = std::vector<Run>;

// Throws InputError if a side lacks the requested rank, or if the step times do not fit the traces.
Result Compare(const Both<Runs>& runs, const Options& options);

// Returns whether the arguments differ only in what changes at each launch, such as ports and seeds.
bool HaveSameConfiguration(const deployment::ServerSettings& a, const deployment::ServerSettings& b);

// Returns a text such as "batch 32" or "batch 4, 2048 tokens", which is empty if neither is known.
std::string DescribeLoad(const LoadChange& load);
// Returns a text such as "decode steps", or "steps" if the stage is not known.
std::string DescribeSteps(Stage stage);

}  // namespace stepscope::diff
