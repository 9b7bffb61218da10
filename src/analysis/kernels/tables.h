#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "trace/timeline/host_time.h"
#include "trace/timeline/stages.h"

// The kernel, overlap and fusion tables of one trace. They rank by own time, which leaves out the time that a kernel
// spends waiting for its predecessor on the same stream.
namespace stepscope::kernels {

// A kernel's launches from one place in the Python code.
struct Site {
  std::string location, module, operator_name;
  std::int64_t launches = 0;
  Nanos total = 0, own = 0;
  llm::Role role = llm::Role::kNone;
};

// A kernel's launches in one role.
struct RoleUse {
  llm::Role role = llm::Role::kNone;
  std::int64_t launches = 0;
  Nanos total = 0, own = 0;
};

// A launch that is shorter than this is bound by latency more than by how much it moves or computes.
inline constexpr Nanos kLongLaunch = 50 * kMicrosecond;

struct KernelRow {
  std::string name, label;
  catalog::Category category = catalog::Category::kOther;
  std::int64_t launches = 0;
  Nanos total = 0;             // The sum of its durations.
  Nanos own = 0;               // The sum of its own times.
  Nanos long_own = 0;          // The sum of the own times that reach kLongLaunch.
  bool is_copy = false;        // True for a copy or a cast.
  bool for_older_gpu = false;  // Its name says that it was built for an older generation than the device.
  bool in_fp32 = false;        // Its name says that it is matrix work in FP32.
  std::string operator_name;   // The operator that accounts for most of its time.
  std::vector<Site> sites;     // Largest first. They may add up to less than the total.
  std::vector<RoleUse> roles;  // Largest first. Launches without a role are left out.
  passes::Width width = passes::Width::kNotKnown;
};

// Says whether a kernel could run beside other work, already does, or must run alone. The overlap table lists its rows
// in this order.
enum class OverlapStatus { kHeadroom, kHidden, kDependent };
constexpr auto NamesOf(OverlapStatus) {
  using enum OverlapStatus;
  return std::to_array<Named<OverlapStatus>>({{kHeadroom, "headroom"}, {kHidden, "hidden"}, {kDependent, "dependent"}});
}
// The risk that a kernel and its neighbours depend on each other's results. A trace shows no tensors, so this is an
// estimate.
enum class Risk { kLow, kUnclear, kHigh };
constexpr auto NamesOf(Risk) {
  using enum Risk;
  return std::to_array<Named<Risk>>({{kLow, "low"}, {kUnclear, "unclear"}, {kHigh, "high"}});
}

struct OverlapRow {
  std::string kernel, label;
  catalog::Category category = catalog::Category::kOther;
  OverlapStatus status = OverlapStatus::kDependent;
  Risk risk = Risk::kHigh;
  Nanos exclusive = 0;        // This and `hidden` add up to its own time.
  Nanos hidden = 0;           // The time in which another stream of the device was busy too.
  Nanos same_stream = 0;      // The time in which its predecessor on the stream still ran. This is not concurrency.
  std::string beside;         // The label of a kernel that hides it.
  std::string family, title;  // Empty if no known family applies.
  std::vector<catalog::Provider> providers;
  catalog::Advice advice;  // Filled in once the server's configuration is known.
};

struct FusionRow {
  std::string family, title;  // The family is empty for a chain that is not in the catalogue.
  bool fused = false;
  std::vector<std::string> kernels, labels;
  std::vector<std::string> all_kernels;  // This includes the kernels of the chain's rarer variants.
  std::int64_t occurrences = 0;
  Nanos total = 0, saving = 0;  // Own time.
  std::map<std::string, Nanos> saving_by_kernel;
  std::string location;
  bool large_batch = false;
  std::vector<catalog::Provider> providers;
  catalog::Advice advice;  // Filled in once the server's configuration is known.
};

struct StageTables {
  timeline::Stage stage = timeline::Stage::kOther;
  std::int64_t steps = 0;  // 0 if no steps were found.
  std::int64_t speculative_steps = 0;
  bool outside_steps = false;  // True for the work that no recorded step launched.
  Nanos total = 0;             // The sum of its GPU events' durations or, if it has none, of the operators' self time.
  Nanos own = 0;
  Nanos busy = 0;
  timeline::CategoryTimes categories{};  // Own time.
  llm::RoleTimes roles;                  // Own time.
  std::vector<KernelRow> kernels;        // Each table has all rows, largest first.
  std::vector<OverlapRow> overlap;
  std::vector<FusionRow> fusion;
  std::vector<timeline::HostTime> operators;  // Only in a trace without GPU events.
};

// Says how much own time was traced back to a Python site or a module, and by which method.
struct SourceCoverage {
  std::array<Nanos, timeline::kAttributionCount> sourced{};  // Indexed by Attribution.
  Nanos unsourced_in_graphs = 0;
  Nanos unsourced_without_launch = 0;
  Nanos with_role = 0;
};

struct Result {
  std::int64_t events = 0;
  Nanos total = 0, own = 0, busy = 0;
  std::string architecture;           // The outermost module class.
  bool operators_are_frames = false;  // The trace has neither kernels nor operators.
  SourceCoverage sourcing;
  std::vector<StageTables> stages;

  // Returns the category's own time over all stages.
  Nanos TimeOf(catalog::Category category) const;
};

Result MakeTables(const timeline::Timeline& timeline, const catalog::Catalog& catalog);

// The totals of a stage's kernels that have one role.
struct RoleWork {
  Nanos own = 0;
  std::int64_t launches = 0;
  passes::Width width = passes::Width::kNotKnown;  // The width that most of their time runs in.
  std::vector<const KernelRow*> kernels;
};
RoleWork WorkOfRole(const StageTables& stage, llm::Role role);

// Names the chain's first `max_kernels` kernels, as in "copy → rms_norm_kernel → 2 more".
std::string DescribeChain(const FusionRow& row, std::size_t max_kernels);

}  // namespace stepscope::kernels
