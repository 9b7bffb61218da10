#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "analysis/diff/digest.h"
#include "base/core/enum_names.h"
#include "diagnosis/results/gate.h"
#include "trace/runs/run.h"

// What changed between two runs, per step. Only steps of like stage, batch size and tokens are compared.
namespace stepscope::diff {

template <typename T>
struct Both {
  T before{}, after{};

  T& operator[](int side) { return side == 0 ? before : after; }
  const T& operator[](int side) const { return side == 0 ? before : after; }
};

// With fewer steps than this on either side, change cannot be told from noise.
inline constexpr std::int64_t kFewestSteps = 3;

using results::Gate;
using results::GateState;
using results::Verdict;

// A time per step on both sides.
struct Change : Both<Nanos> {
  // The largest difference that the spread between steps or runs explains. Not known with one step on each side.
  std::optional<Nanos> noise;
  std::optional<Nanos> run_noise;  // That of the runs alone. Not known with one on each side.
  Verdict verdict = Verdict::kTooFewSteps;

  Nanos delta() const { return after - before; }
  double share() const { return Share(delta(), before); }
  bool real() const { return verdict == Verdict::kSlower || verdict == Verdict::kFaster; }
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
  // Vanished kernels whose work it took over, the largest first. Their time is in `time.before`.
  std::vector<Digest::Kernel> replaces;
  std::string module, operation;      // Of its largest use; with `replaces`, where it took most over.
  llm::Role role = llm::Role::kNone;  // Likewise.
  Change time;
  Both<double> launches;  // Per step.
};

// All kernels of one module and operator.
struct OperatorChange {
  std::string module, operation;
  Change time;
};

// Steps of one batch size and number of tokens. One side may have none.
struct LoadChange {
  std::optional<std::int64_t> batch, tokens;
  bool speculative = false;
  Both<std::vector<Nanos>> spans, periods;  // In order of time.
  Change period;                            // The medians; 0 on a side without steps.

  bool compared() const { return !spans.before.empty() && !spans.after.empty(); }
};

struct StageChange {
  Stage stage = Stage::kOther;
  std::vector<LoadChange> loads;  // The compared ones first.
  std::string why_not;            // Where no load is compared, and the rest is empty.
  Both<std::int64_t> steps;       // Compared.
  Both<Nanos> median;             // Of their spans, with each load given the same weight on both sides.
  // Each is the weighted mean of the loads' medians, so a change to any load shows.
  Change period, span, busy, idle;
  std::optional<Change> between;
  // Largest change first.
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
  Both<Nanos> compute;  // Kernel time without communication, which hides a slow rank's share in waiting.
};

struct ArgumentChange {
  std::string key;
  Both<std::optional<std::string>> value;  // Redacted.
};

struct Result {
  Both<runs::Identity> shown;  // The first trace of the rank that `stages` is of.
  Both<int> rank_count, run_count;
  Both<bool> has_steps;  // With GPU events, or on both sides with a CPU's operators.
  bool on_host = false;
  std::string rank_reason;  // Why that rank, where there was a choice.
  std::vector<StageChange> stages;
  std::vector<RankChange> ranks;  // Where several are on both sides.
  Both<bool> has_arguments;
  std::vector<ArgumentChange> arguments;
  std::optional<Gate> gate;
  std::vector<std::string> caveats;
  Warnings warnings;
};

struct Options {
  std::optional<int> rank;
  double min_share = 0.01;           // Rows under this share of a step's kernel time on both sides are left out.
  std::optional<double> fail_above;  // As Gate::bar.
};

using Run = runs::Run<Digest>;
// Repeats of one set-up. There is at least one, and the first stands for all where they could differ.
using Runs = std::vector<Run>;

// Throws InputError for a rank that a side lacks.
Result Compare(const Both<Runs>& runs, const Options& options);

// "batch 32", "batch 4, 2048 tokens"; empty where neither is known.
std::string DescribeLoad(const LoadChange& load);
// "decode steps", and "steps" where the stage is not known.
std::string DescribeSteps(Stage stage);

}  // namespace stepscope::diff
