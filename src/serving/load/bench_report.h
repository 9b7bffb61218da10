#pragma once

#include "base/render/document.h"
#include "serving/load/bench_result.h"

namespace stepscope::load {

render::Document ToDocument(const BenchResult& result);

}  // namespace stepscope::load
