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
  std::int64_t slow_events = 0;  // Events that fit no layout, which are mostly damaged ones.
};

// Thrown for a file that is not a trace or holds no event.
class NotATrace : public InputError {
 public:
  using InputError::InputError;
};

// Reads a trace of the torch profiler, as formats::ReadTraces() describes.
std::vector<model::Trace> ReadTraceFile(const std::string& path, const model::ReadOptions& options = {},
                                        ReadStatistics* statistics = nullptr);

// Does the same for a file that is already in memory.
std::vector<model::Trace> ReadTraceBytes(std::string_view bytes, const model::ReadOptions& options = {},
                                         ReadStatistics* statistics = nullptr);

// Returns whether the file's events and envelope are both closed. It keeps no events.
bool ReachesItsEnd(const std::string& path);

}  // namespace stepscope::kineto
