#pragma once

#include <set>
#include <vector>

#include "trace/runs/discover.h"
#include "trace/runs/read_run.h"

namespace stepscope::runs {

// A trace that has been read and reduced, with what decides where it belongs.
struct Reduced {
  TraceFile file;
  Identity identity;
  std::set<engines::Stage> stages;
  std::string trace_id;
  Nanos start = 0;  // Of its GPU work, on its host's clock.
  Nanos end = 0;
  std::optional<model::Place> place;
  bool from_merged_file = false;
  bool has_gpu_work = false;
  bool has_operators = false;
  Warnings warnings;
  std::size_t result = 0;
};

Reduced DescribeTrace(const TraceFile& file, const timeline::Timeline& timeline, const catalog::Catalog& catalog);

// Drops what content shows not to belong to a folder's run, numbers the ranks, groups the traces into recordings, and
// puts them into `run`.
void Settle(std::vector<Reduced> traces, Run<std::size_t>& run);

}  // namespace stepscope::runs
