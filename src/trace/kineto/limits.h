#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>

namespace stepscope::kineto {

// Far above real files; docs/traces.md lists both. They bound the time and memory that any file can cost.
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
};

inline constexpr int kDeepestNesting = 256;

// The reader adds the file's name.
class LimitExceeded : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace stepscope::kineto
