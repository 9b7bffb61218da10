#pragma once

#include <vector>

#include "base/core/json.h"
#include "serving/load/request.h"

namespace stepscope::load {

// The measures of one run, under the names and definitions of SGLang's client. Only requests that succeeded count.
// A measure that nothing supports is null. `token_by_token` is false where replies come whole, so that they have no
// time per token.
Json Summarise(const std::vector<Record>& records, Nanos duration, bool token_by_token);

// One list for each fact, with an entry for each request. Times are seconds.
Json Details(const std::vector<Record>& records);

}  // namespace stepscope::load
