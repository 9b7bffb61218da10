#pragma once

#include <filesystem>

namespace stepscope::capture {

struct TraceCheck {
  bool whole = false;
  int world_size = 0;  // As the trace's header gives it; 0 where it does not.
};

// A gzipped trace grows under its final name, and may pause, so only its trailer proves it whole. A plain one is whole
// when its brackets close.
TraceCheck CheckTrace(const std::filesystem::path& file);

}  // namespace stepscope::capture
