#pragma once

#include <filesystem>
#include <functional>

namespace stepscope::profile {

struct TraceCheck {
  bool whole = false;
  int world_size = 0;  // As the trace gives it; 0 where it does not.
};

// What a capture asks about the files that arrive. The formats are the offline wing's, so the caller supplies both.
struct TraceFormats {
  std::function<bool(const std::filesystem::path&)> is_trace;
  std::function<TraceCheck(const std::filesystem::path&)> check;
};

}  // namespace stepscope::profile
