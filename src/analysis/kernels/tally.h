#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "analysis/kernels/tables.h"
#include "trace/model/intervals.h"

// The sums that the tables are made from. A trace's GPU events do not fit the cache, so all are taken in one pass.
namespace stepscope::kernels {

// One kernel from one source.
struct UseTally {
  std::uint32_t number = 0;  // Counts a stage's uses in order of first launch.
  std::int64_t launches = 0;
  Nanos total = 0, own = 0;
  llm::Role role = llm::Role::kNone;  // Of all its launches, else none.
};

struct KernelTally {
  std::vector<model::Row> launches;  // Of trace.gpu, in order.
  std::map<model::Row, UseTally> by_source;
  std::array<RoleUse, llm::kRoleCount> by_role;
  Nanos own = 0, long_own = 0, hidden = 0, same_stream = 0;  // As in KernelRow and OverlapRow.
  model::Row most_hidden = model::kNoRow;                    // The launch, if any is hidden at all.
  Nanos most_hidden_time = 0;
};

struct StageTally {
  std::vector<KernelTally> kernels;  // For each of timeline.kernels. Empty for a stage without events.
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
  Sourcing sourcing;
};

TraceTally TallyEvents(const timeline::Timeline& timeline);

}  // namespace stepscope::kernels
