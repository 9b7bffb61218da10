#pragma once

#include <set>
#include <vector>

#include "trace/runs/folder.h"
#include "trace/runs/read_run.h"

namespace stepscope::runs {

// What is remembered of a trace after it has been read, to decide where in the run it belongs.
struct TraceFacts {
  TraceFile file;
  Identity identity;
  std::set<engines::Stage> stages;
  std::string trace_id;
  Nanos start = 0;  // The start of its GPU work, on its host's clock.
  Nanos end = 0;
  std::optional<model::RankLocation> place;
  bool from_merged_file = false;
  bool has_gpu_work = false;
  bool has_operators = false;
  Warnings warnings;
  std::size_t result = 0;  // The index that `reduce` returned.
};

TraceFacts DescribeTrace(const TraceFile& file, const timeline::Timeline& timeline, const catalog::Catalog& catalog);

// Divides the traces that nothing describes. Folders that the user named separately are one server only if their
// content fits together, as different ranks or different stages do.
std::vector<std::vector<TraceFacts>> SplitIntoServers(std::vector<TraceFacts> traces);

// Adds one server's traces to `run`. It drops those whose content shows that they belong to another run, numbers the
// ranks, groups the traces into recordings, and completes the server's description.
void ArrangeTraces(std::size_t server, std::vector<TraceFacts> traces, Run<std::size_t>& run);

}  // namespace stepscope::runs
