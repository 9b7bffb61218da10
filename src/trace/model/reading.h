#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <stdexcept>

// What the readers of all formats have in common.
namespace stepscope::model {

// Far above real files; docs/reference/traces.md lists both. They bound the time and memory that any file can cost.
struct Limits {
  std::size_t event_bytes = 16 << 20;
  std::size_t metadata_bytes = 64 << 20;
  std::size_t names = 1'000'000;
  std::size_t threads_and_streams = 50'000;
  std::int64_t damaged_events = 1'000'000;
  std::int64_t text_bytes = std::int64_t{64} << 30;
  std::int64_t memory_bytes = 800'000'000;
  // Real traces shrink 10 to 40 times.
  std::int64_t compression_ratio = 200;
  std::int64_t text_bytes_before_ratio = 1 << 30;

  bool ExceedsRatio(std::int64_t text, std::int64_t compressed) const {
    return text > text_bytes_before_ratio && text / compression_ratio > compressed;
  }
};

// The reader adds the file's name.
class LimitExceeded : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct ReadOptions {
  int threads = 1;
  std::size_t chunk_bytes = 1 << 20;  // Smaller ones lose more to waking threads than they gain from the cache.
  Limits limits;
  // Told of each further stretch of the file that has been read, in bytes. Called from any thread, one at a time; what
  // it throws ends the reading.
  std::function<void(std::int64_t)> progress;
};

// Of a file that a profiler may still be writing.
struct FileState {
  bool whole = false;
  int world_size = 0;  // As the file gives it; 0 where it does not.
};

}  // namespace stepscope::model
