#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/core/temporary.h"

namespace stepscope {

// Throws an InputError that names the file.
std::string ReadFile(const std::filesystem::path& path);

// Writes all the bytes, even after a signal or if another program made the descriptor non-blocking. Returns 0 or an
// errno.
int WriteAll(int descriptor, std::string_view bytes);

// Returns whether the path is a device, a pipe or a descriptor such as /dev/stdout, which cannot be replaced.
bool IsWrittenInPlace(const std::filesystem::path& path);

// A file that appears under its name only when it is complete. Until Commit() it has a temporary name beside the
// target, and it is removed if the work or the program ends early. If it replaces a file, it keeps that file's mode.
// Failures throw EnvironmentError.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path target);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  // This is for libraries that open the file themselves.
  const std::filesystem::path& temporary_path() const { return temporary_->path(); }
  void Write(std::string_view bytes);
  void Commit();

 private:
  [[noreturn]] void Fail() const;

  std::filesystem::path target_;
  std::optional<TemporaryPath> temporary_;  // Empty if the target is written in place.
  std::optional<unsigned> mode_;            // The mode of the file that is being replaced.
  int descriptor_ = -1;
};

// Creates the folder and its parents. Throws EnvironmentError.
void MakeFolders(const std::filesystem::path& folder);

void WriteFileAtomically(const std::filesystem::path& path, std::string_view content);
// Appends either all of the content or none of it. Throws EnvironmentError.
void AppendToFile(const std::filesystem::path& path, std::string_view content);

}  // namespace stepscope
