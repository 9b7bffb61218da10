#pragma once

#include <string>

#include "diagnosis/deployment/server.h"
#include "diagnosis/findings/finding.h"
#include "diagnosis/rules/stretch.h"

namespace stepscope::rules {

// Returns the finding for a kind that limits.h has found in the stretch: its title, the evidence and the remedy.
findings::Finding DescribeLimit(findings::Kind kind, const Stretch& stretch, const deployment::Server& server);

// Returns "once" or text such as "3 times".
std::string FormatTimes(double count);

// Says why a scheduler may run no request while others wait.
std::string DescribeNoAdmission();
// Formats a time in seconds, with decimals only if it is short.
std::string FormatSeconds(double seconds);

}  // namespace stepscope::rules
