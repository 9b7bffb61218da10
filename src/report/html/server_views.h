#pragma once

#include <cstddef>

#include "base/core/json_fwd.h"
#include "report/sections/server_report.h"

namespace stepscope::html {

// Returns what the page draws for each of `analyses`: its entry in triage's `servers`, with its facts as text and the
// points of its charts.
Json ServerViews(const sections::ServerAnalyses& analyses, const Json& servers_json);

// Sets `requests` in each of the `views`. Their rows take at most about `bytes` together.
void AddRequestViews(const sections::ServerAnalyses& analyses, std::size_t bytes, Json& views);

}  // namespace stepscope::html
