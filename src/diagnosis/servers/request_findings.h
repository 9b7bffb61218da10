#pragma once

#include <vector>

#include "diagnosis/servers/analysis.h"

// Joins what single requests show to what a log and metrics show, so that each cause has one finding.
namespace stepscope::servers {

// Fills in `requests` and `runs`, and adds their notes. Returns one finding of each kind, the costliest first.
std::vector<findings::Finding> AnalyseRequests(Analysis& analysis);

// Merges those findings into the analysis's own, which must be in order. Causes that are known to have harmed requests
// then come first, after any error.
void MergeRequestFindings(std::vector<findings::Finding> of_requests, Analysis& analysis);

}  // namespace stepscope::servers
