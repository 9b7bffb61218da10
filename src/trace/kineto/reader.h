#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/error.h"
#include "trace/kineto/limits.h"
#include "trace/model/trace.h"

namespace stepscope::kineto {

struct ReadOptions {
  int threads = 1;
  std::size_t chunk_bytes = 256 << 10;  // With its index, a chunk should stay in a core's own cache.
  Limits limits;
  // Told of each further stretch of the file that has been read, in bytes. Called from any thread, one at a time.
  std::function<void(std::int64_t)> progress;
};

struct ReadStatistics {
  std::int64_t text_bytes = 0;
  std::int64_t events = 0;
  std::int64_t slow_events = 0;  // Those that the tolerant parser read.
};

// The file is something else, or holds no event.
class NotATrace : public InputError {
 public:
  using InputError::InputError;
};

// Reads a torch-profiler trace; "-" is standard input. Gives one trace, or one for each rank of a merged file.
// Damage is worked round and listed in the first trace's warnings; an unusable file throws InputError.
std::vector<model::Trace> ReadTraceFile(const std::string& path, const ReadOptions& options = {},
                                        ReadStatistics* statistics = nullptr);

// The same for a file's bytes.
std::vector<model::Trace> ReadTraceBytes(std::string_view bytes, const ReadOptions& options = {},
                                         ReadStatistics* statistics = nullptr);

}  // namespace stepscope::kineto
