#pragma once

#include <string>

#include "base/render/document.h"
#include "diagnosis/findings/finding.h"

namespace stepscope::findings {

// Returns a finding as an item of a report's list. `suffix` follows the title, and usually gives the gain.
render::NumberedList::Item ListItem(const Finding& finding, const std::string& suffix = "");

}  // namespace stepscope::findings
