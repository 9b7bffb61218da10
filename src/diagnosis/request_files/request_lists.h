#pragma once

#include "base/core/json_fwd.h"
#include "diagnosis/requests/table.h"

namespace stepscope::request_files {

// Reads the lists with one entry for each request, which `stepscope bench --output-details` and
// `vllm bench serve --save-detailed` put in a result. Returns an empty table if the run does not say when each request
// was sent, since nothing then shows which of them overlapped.
requests::Table TableOfLists(const Json& run);

}  // namespace stepscope::request_files
