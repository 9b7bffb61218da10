#pragma once

#include <cstdint>
#include <mutex>
#include <unordered_set>
#include <vector>

namespace stepscope::inject {

// Holds the buffers that we lend to CUPTI. It never refuses one while there is memory, because before CUDA 12.9 CUPTI
// can crash when it is refused. Memory is bounded by switching collection off instead.
class BufferPool {
 public:
  // Buffers are small, because under load CUPTI keeps one until it is full, and graph mode makes few records.
  static constexpr std::size_t kBufferBytes = std::size_t{128} << 10;
  static constexpr std::size_t kMaxLent = 2048;  // 256 MB.

  // Throws std::bad_alloc.
  std::uint8_t* Lend();
  // Returns false for another profiler's buffer, which CUPTI hands to whoever registered last.
  bool IsLent(std::uint8_t* buffer);
  void TakeBack(std::uint8_t* buffer);
  bool IsOverLimit();

 private:
  std::mutex mutex_;
  std::unordered_set<std::uint8_t*> lent_;
  std::vector<std::uint8_t*> spare_;
};

}  // namespace stepscope::inject
