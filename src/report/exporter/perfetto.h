#pragma once

#include <functional>
#include <string_view>

#include "report/exporter/extract.h"

namespace stepscope::exporter {

// How the file begins, by which it is told from a profiler's own.
inline constexpr std::string_view kPerfettoOpening = "{\"stepscope_export\":";

// Chrome JSON in the torch profiler's own dialect, given to `write` piece by piece.
void WritePerfetto(const Parts& parts, const std::function<void(std::string_view)>& write);

}  // namespace stepscope::exporter
