// The parts of `bench`'s and `triage`'s reports that are about single requests.
#pragma once

#include <string>

#include "base/core/json_fwd.h"
#include "base/render/columns.h"
#include "diagnosis/latency/analysis.h"

namespace stepscope::latency {

// Appends a heading, the parts of the typical and the slow requests, and up to `rows` of the slowest. The caller places
// the verdict and the findings. `suffix` ends the heading.
void AppendRequests(render::Document& document, const Analysis& analysis, std::size_t rows,
                    const std::string& suffix = "");

// Returns the value of `requests` in the JSON reports. The page knows the columns of `slowest` as "slowest_requests".
Json RequestsJson(const Analysis& analysis, render::JsonFor reader = render::JsonFor::kUsers);

}  // namespace stepscope::latency
