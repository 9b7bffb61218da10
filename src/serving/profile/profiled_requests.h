#pragma once

#include <filesystem>

#include "diagnosis/latency/profiled.h"
#include "serving/load/driver.h"

namespace stepscope::profile {

// Ends the driver's load, and puts its requests into `load`. A recording is often shorter than one request, so those
// that are still open are kept as far as they got.
void TakeProfiledRequests(load::Driver& driver, bool streamed, latency::ProfiledLoad& load);

void WriteProfiledRequests(const std::filesystem::path& folder, const latency::ProfiledLoad& load);

}  // namespace stepscope::profile
