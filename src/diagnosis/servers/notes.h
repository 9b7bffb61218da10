#pragma once

#include "diagnosis/servers/analysis.h"

namespace stepscope::servers {

// Adds the notes that say what the evidence cannot show, and what came close to being a finding. Call it once the
// analysis has its findings.
void AddNotes(const rules::Events& bursts, Analysis& analysis);

}  // namespace stepscope::servers
