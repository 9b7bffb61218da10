#pragma once

#include <filesystem>

namespace stepscope {

// A file or an empty folder that is removed with this object, or when a signal ends the program. Make it before the
// path exists, and a folder's before those of its entries.
class TemporaryPath {
 public:
  explicit TemporaryPath(std::filesystem::path path);
  ~TemporaryPath();
  TemporaryPath(const TemporaryPath&) = delete;
  TemporaryPath& operator=(const TemporaryPath&) = delete;

  const std::filesystem::path& path() const;

  // For a signal handler that ends the program.
  static void RemoveAll();

 private:
  struct Node;
  Node* node_;
};

// Makes a folder in $TMPDIR that only this user can read. Throws EnvironmentError.
std::filesystem::path MakeScratchFolder();

// A hidden name that no other call, and no other running process, gives.
std::filesystem::path UnusedNameIn(const std::filesystem::path& folder);

}  // namespace stepscope
