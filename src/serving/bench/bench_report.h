#pragma once

#include "base/render/document.h"
#include "serving/bench/bench_result.h"

namespace stepscope::bench {

render::Document ToDocument(const BenchResult& result);

}  // namespace stepscope::bench
