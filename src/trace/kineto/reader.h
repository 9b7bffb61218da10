#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/error.h"
#include "trace/model/reading.h"
#include "trace/model/trace.h"

namespace stepscope::kineto {

struct ReadStatistics {
  std::int64_t text_bytes = 0;
  std::int64_t events = 0;
  std::int64_t slow_events = 0;  // Those that no layout fits: damaged ones, as a rule.
};

// The file is something else, or holds no event.
class NotATrace : public InputError {
 public:
  using InputError::InputError;
};

// Reads a torch-profiler trace, as formats::ReadTraces describes.
std::vector<model::Trace> ReadTraceFile(const std::string& path, const model::ReadOptions& options = {},
                                        ReadStatistics* statistics = nullptr);

// The same for a file's bytes.
std::vector<model::Trace> ReadTraceBytes(std::string_view bytes, const model::ReadOptions& options = {},
                                         ReadStatistics* statistics = nullptr);

// Whether the file goes on to the end of its events and of what surrounds them. Keeps no event.
bool ReachesItsEnd(const std::string& path);

}  // namespace stepscope::kineto
