// The end of a benchmark's report, which says why requests were slow and what to change.
#pragma once

#include <vector>

#include "base/render/document.h"
#include "serving/bench/bench_result.h"

namespace stepscope::bench {

// Appends the verdict, the tables of requests and the findings of a single run.
void AppendExplanation(render::Document& document, const BenchRun& run);

// Appends each kind of finding in a sweep once, as it was in the run where it harmed most requests.
void AppendSweepFindings(render::Document& document, const std::vector<BenchRun>& runs);

}  // namespace stepscope::bench
