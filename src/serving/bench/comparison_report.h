#pragma once

#include "base/render/document.h"
#include "serving/bench/comparison.h"

namespace stepscope::bench {

render::Document ToDocument(const Comparison& comparison);
// As stepscope.diff/1, with `metrics` and no stages.
Json ToJson(const Comparison& comparison);

}  // namespace stepscope::bench
