#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <stdexcept>

// Options and limits that the readers of all formats share.
namespace stepscope::model {

// These bound the time and memory that any file can cost. They are far above what real files need;
// docs/reference/traces.md compares the two.
struct Limits {
  std::size_t event_bytes = 16 << 20;
  std::size_t metadata_bytes = 64 << 20;
  std::size_t names = 1'000'000;
  std::size_t threads_and_streams = 50'000;
  std::int64_t damaged_events = 1'000'000;
  std::int64_t text_bytes = std::int64_t{64} << 30;
  std::int64_t memory_bytes = 800'000'000;
  // Real traces compress by a factor of 10 to 40.
  std::int64_t compression_ratio = 200;
  std::int64_t text_bytes_before_ratio = 1 << 30;

  bool ExceedsRatio(std::int64_t text, std::int64_t compressed) const {
    return text > text_bytes_before_ratio && text / compression_ratio > compressed;
  }
};

// Its message is a clause. The reader catches it and adds the file's name.
class LimitExceeded : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct ReadOptions {
  int threads = 1;
  std::size_t chunk_bytes = 1 << 20;  // Smaller chunks lose more by waking threads than they gain from the cache.
  Limits limits;
  // Called with the number of file bytes read since the last call. Calls come from any thread, one at a time. An
  // exception from it ends the reading.
  std::function<void(std::int64_t)> progress;
};

// The state of a file that a profiler may still be writing.
struct FileState {
  bool whole = false;
  int world_size = 0;  // It is 0 if the file does not give it.
};

}  // namespace stepscope::model
