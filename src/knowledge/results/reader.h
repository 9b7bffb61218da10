// The one reader of benchmark results.
#pragma once

#include "base/core/json.h"
#include "knowledge/results/result.h"

namespace stepscope::results {

// Reads one result's fields. A field that is missing or of the wrong type stays empty.
Run ReadRun(const Json& fields);

}  // namespace stepscope::results
