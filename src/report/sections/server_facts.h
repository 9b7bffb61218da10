#pragma once

#include "base/render/document.h"
#include "diagnosis/servers/analysis.h"

namespace stepscope::sections {

// Returns a line each for a server's sources, settings, limits, time, load, latencies, start-up and memory. One last
// line names those that are not known.
render::Facts EvidenceFacts(const servers::Analysis& analysis);

}  // namespace stepscope::sections
