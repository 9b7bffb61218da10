#pragma once

#include <filesystem>
#include <string>
#include <string_view>

namespace stepscope {

// Throws InputError, naming the file.
std::string ReadFile(const std::filesystem::path& path);

// A file that appears under its name only when it is whole. Until Commit() it has a temporary name beside the
// target, and the destructor removes it. Failures throw EnvironmentError.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path target);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  // For libraries that open the file themselves.
  const std::filesystem::path& temporary_path() const { return temporary_; }
  void Write(std::string_view bytes);
  void Commit();

 private:
  [[noreturn]] void Fail() const;

  std::filesystem::path target_;
  std::filesystem::path temporary_;  // Empty for a device or a pipe, which is written in place.
  int descriptor_ = -1;
};

void WriteFileAtomically(const std::filesystem::path& path, std::string_view content);

}  // namespace stepscope
