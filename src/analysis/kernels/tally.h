#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "analysis/kernels/tables.h"
#include "trace/model/intervals.h"

// The sums that the three tables are built from. A trace's GPU events do not fit in the CPU cache, so one pass over
// them collects everything.
namespace stepscope::kernels {

// A use is one kernel launched from one source.
struct UseTally {
  std::uint32_t number = 0;  // A stage's uses are numbered in order of first launch.
  std::int64_t launches = 0;
  Nanos total = 0, own = 0;
  llm::Role role = llm::Role::kNone;  // kNone unless all its launches have the same role.
};

struct KernelTally {
  std::vector<model::Row> launches;  // Rows of trace.gpu, in order.
  std::map<model::Row, UseTally> by_source;
  std::array<RoleUse, llm::kRoleCount> by_role;
  Nanos own = 0, long_own = 0, hidden = 0, same_stream = 0;  // As in KernelRow and OverlapRow.
  model::Row most_hidden = model::kNoRow;                    // The launch with the most hidden time, if there is one.
  Nanos most_hidden_time = 0;
};

struct StageTally {
  std::vector<KernelTally> kernels;  // Indexed like timeline.kernels. Empty if the stage has no events.
  std::uint32_t uses = 0;
  model::Coverage busy;
};

struct TraceTally {
  std::map<timeline::Stage, StageTally> stages;
  StageTally outside_steps;
  std::vector<std::vector<model::Row>> by_stream;  // Rows of trace.gpu, in order.
  std::vector<Nanos> by_source;                    // Own time.
  Nanos total = 0;
  model::Coverage busy;
  SourceCoverage sourcing;
};

TraceTally TallyEvents(const timeline::Timeline& timeline);

// These two tables have one row for each kernel name that the stage launches.
std::vector<KernelRow> KernelTable(const timeline::Timeline& timeline, const catalog::Catalog& catalog,
                                   const StageTally& stage);
std::vector<OverlapRow> OverlapTable(const timeline::Timeline& timeline, const catalog::Catalog& catalog,
                                     const TraceTally& trace, const StageTally& stage);
// Finds the chains in `steps`, which are the stage's steps. A chain never crosses a stream or a step.
std::vector<FusionRow> FusionTable(const timeline::Timeline& timeline, const catalog::Catalog& catalog,
                                   const StageTally& stage, const std::vector<model::Row>& steps);

}  // namespace stepscope::kernels
