#pragma once

#include <vector>

#include "app/api/evidence_files.h"
#include "diagnosis/servers/evidence.h"
#include "trace/runs/run.h"

// Joins logs and metrics to the traced servers that they are of.
namespace stepscope::api {

// Removes the files that lie with traces that were not read, such as those of a folder's older runs. `traces` are the
// ones that were.
void DropFilesOfOtherRuns(const std::vector<runs::Identity>& traces, const runs::Archives& archives,
                          SortedInputs& inputs);

// Gives a traced server's name to the evidence that is of it, and gives the server its logged steps, and the settings
// and model that it lacks. The two must agree in engine, model and role. The evidence must lie in the nearest folder at
// or above the traces that has any, or else be the only one that fits. Other evidence gets a name of its own.
void JoinToTracedServers(const std::vector<runs::Identity>& traces, const runs::Archives& archives, runs::RunFacts& run,
                         std::vector<servers::Evidence>& evidence);

}  // namespace stepscope::api
