// The one reader of benchmark results. resources/result_formats.toml lists the clients whose results it knows.
#pragma once

#include <vector>

#include "base/core/json.h"
#include "diagnosis/results/result.h"

namespace stepscope::results {

// Reads one result. A field that is missing or has the wrong type stays empty.
Run ReadRun(const Json& fields);

// Returns the runs in a document, which may hold one result, a list of them, or none.
std::vector<Run> ReadRuns(const Json& document);

}  // namespace stepscope::results
