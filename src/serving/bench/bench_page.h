#pragma once

#include "serving/bench/bench_result.h"

namespace stepscope::bench {

// Returns the data for resources/web/bench_page.js. There must be at least one run.
Json ToPage(const BenchResult& result);

}  // namespace stepscope::bench
