#pragma once

#include "base/render/document.h"
#include "serving/bench/bench_result.h"

namespace stepscope::bench {

render::Document ToDocument(const BenchResult& result);
// Returns the engine, the model and the workload, which all runs of a sweep share.
render::Facts WorkloadFacts(const BenchRun& run);

}  // namespace stepscope::bench
