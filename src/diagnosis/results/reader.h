// The one reader of benchmark results. resources/result_formats.toml lists the clients whose results it knows.
#pragma once

#include <vector>

#include "base/core/json.h"
#include "diagnosis/results/result.h"

namespace stepscope::results {

// Reads one result's fields. A field that is missing or of the wrong type stays empty.
Run ReadRun(const Json& fields);

// The runs in a document, which may hold a list of them. What is no result gives none.
std::vector<Run> ReadRuns(const Json& document);

}  // namespace stepscope::results
