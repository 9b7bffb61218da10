#pragma once

#include "diagnosis/deployment/server.h"
#include "diagnosis/findings/finding.h"
#include "diagnosis/rules/stretch.h"

namespace stepscope::rules {

// Returns the finding for a kind that limits.h has found in the stretch: its title, the evidence and the remedy.
findings::Finding DescribeLimit(findings::Kind kind, const Stretch& stretch, const deployment::Server& server);

}  // namespace stepscope::rules
