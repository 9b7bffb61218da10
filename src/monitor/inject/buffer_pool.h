#pragma once

#include <cstdint>
#include <mutex>
#include <unordered_set>
#include <vector>

namespace stepscope::inject {

// The buffers that we lend to CUPTI. It never says no while there is memory: before CUDA 12.9, CUPTI can crash when
// it is refused one. Memory is bounded by switching collection off instead.
class BufferPool {
 public:
  // Small, because under load CUPTI keeps a buffer until it is full, and in graph mode records are few.
  static constexpr std::size_t kBufferBytes = std::size_t{128} << 10;
  // 256 MB.
  static constexpr std::size_t kTooManyLent = 2048;

  // Throws std::bad_alloc.
  std::uint8_t* Lend();
  // False for another profiler's buffer, which CUPTI hands to whoever registered last.
  bool IsLent(std::uint8_t* buffer);
  void TakeBack(std::uint8_t* buffer);
  bool Overdrawn();

 private:
  std::mutex mutex_;
  std::unordered_set<std::uint8_t*> lent_;
  std::vector<std::uint8_t*> spare_;
};

}  // namespace stepscope::inject
