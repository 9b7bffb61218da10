#pragma once

#include <functional>
#include <string_view>

#include "report/exporter/extract.h"

namespace stepscope::exporter {

// Writes Chrome JSON in the torch profiler's dialect, by calling `write` with one piece at a time.
void WritePerfetto(const ExportedRun& run, const std::function<void(std::string_view)>& write);

}  // namespace stepscope::exporter
