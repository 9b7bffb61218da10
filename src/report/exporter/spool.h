#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <filesystem>

namespace stepscope::exporter {

// A scratch file without a name, so that it disappears however the process ends. It is thread-safe, and its failures
// throw EnvironmentError.
class Spool {
 public:
  explicit Spool(std::filesystem::path folder);
  ~Spool();
  Spool(const Spool&) = delete;
  Spool& operator=(const Spool&) = delete;

  // Returns the offset at which the bytes were written.
  std::int64_t Append(const void* bytes, std::size_t size);
  void Read(std::int64_t offset, void* bytes, std::size_t size) const;

 private:
  [[noreturn]] void Fail() const;

  std::filesystem::path folder_;
  int descriptor_ = -1;
  std::atomic<std::int64_t> size_ = 0;
};

}  // namespace stepscope::exporter
