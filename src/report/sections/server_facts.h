#pragma once

#include <cstdint>
#include <string>

#include "base/render/document.h"
#include "diagnosis/servers/analysis.h"

namespace stepscope::sections {

// Returns the name of a part of the start-up or the memory as words, such as "KV cache".
std::string PartTitle(const std::string& part);
// Engines count memory in GiB, whichever unit they print, so this gives the figure that the log has.
std::string FormatGibibytes(std::int64_t bytes);

// Returns a line each for a server's sources, settings, limits, time, load, latencies, start-up and memory. One last
// line names those that are not known.
render::Facts EvidenceFacts(const servers::Analysis& analysis);

}  // namespace stepscope::sections
