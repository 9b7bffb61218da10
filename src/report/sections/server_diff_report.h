// The report of `diff` on servers' logs, metrics and histories.
#pragma once

#include "diagnosis/server_diff/comparison.h"
#include "report/sections/columns.h"

namespace stepscope::sections {

render::Document ToDocument(const server_diff::Comparison& comparison);
// The document is a stepscope.diff/1 with `servers` and no stages.
Json ToJson(const server_diff::Comparison& comparison, JsonFor reader = JsonFor::kUsers);

}  // namespace stepscope::sections
