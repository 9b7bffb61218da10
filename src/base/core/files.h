#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "base/core/temporary.h"

namespace stepscope {

// Throws InputError, naming the file.
std::string ReadFile(const std::filesystem::path& path);

// A device, a pipe, or a descriptor's name such as /dev/stdout, whatever that leads to.
bool IsWrittenInPlace(const std::filesystem::path& path);

// A file that appears under its name only when it is whole. Until Commit() it has a temporary name beside the
// target, which is removed if the work or the program ends early. A file that it replaces keeps its mode. Failures
// throw EnvironmentError.
class AtomicFile {
 public:
  explicit AtomicFile(std::filesystem::path target);
  ~AtomicFile();
  AtomicFile(const AtomicFile&) = delete;
  AtomicFile& operator=(const AtomicFile&) = delete;

  // For libraries that open the file themselves.
  const std::filesystem::path& temporary_path() const { return temporary_->path(); }
  void Write(std::string_view bytes);
  void Commit();

 private:
  [[noreturn]] void Fail() const;

  std::filesystem::path target_;
  std::optional<TemporaryPath> temporary_;  // Unless it is written in place.
  std::optional<unsigned> mode_;            // Of the file that it replaces.
  int descriptor_ = -1;
};

// With its parents. Throws EnvironmentError.
void MakeFolders(const std::filesystem::path& folder);

void WriteFileAtomically(const std::filesystem::path& path, std::string_view content);
// All of it in one write, or none. Throws EnvironmentError.
void AppendToFile(const std::filesystem::path& path, std::string_view content);

}  // namespace stepscope
