#include "monitor/inject/buffer_pool.h"

namespace stepscope::inject {
namespace {

constexpr std::size_t kMaxSpareBuffers = 32;

}  // namespace

std::uint8_t* BufferPool::Lend() {
  const std::lock_guard lock(mutex_);
  if (spare_.empty()) {
    spare_.reserve(kMaxSpareBuffers);
    spare_.push_back(new std::uint8_t[kBufferBytes]);  // Aligned to 16 bytes; CUPTI needs 8.
  }
  std::uint8_t* buffer = spare_.back();
  lent_.insert(buffer);
  spare_.pop_back();
  return buffer;
}

bool BufferPool::IsLent(std::uint8_t* buffer) {
  const std::lock_guard lock(mutex_);
  return lent_.contains(buffer);
}

void BufferPool::TakeBack(std::uint8_t* buffer) {
  const std::lock_guard lock(mutex_);
  if (lent_.erase(buffer) == 0) return;
  if (spare_.size() < kMaxSpareBuffers) {
    spare_.push_back(buffer);
  } else {
    delete[] buffer;
  }
}

bool BufferPool::IsOverLimit() {
  const std::lock_guard lock(mutex_);
  return lent_.size() >= kMaxLent;
}

}  // namespace stepscope::inject
