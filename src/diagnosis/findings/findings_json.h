#pragma once

#include "base/core/json_fwd.h"
#include "diagnosis/findings/finding.h"

namespace stepscope::findings {

// Returns a finding about a server or its requests as an entry of a report's `findings`. The fields that are about a
// step are null or empty, and so are `server`, `since_ns` and `traceback`, which only the report can fill in.
Json FindingJson(const Finding& finding);

}  // namespace stepscope::findings
