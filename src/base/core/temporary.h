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

// A folder in $TMPDIR that only this user can read, and that is removed with all it holds. It is locked for as long as
// this object lives, so a later run can tell that of a killed process from one that is in use.
class ScratchFolder {
 public:
  // Throws EnvironmentError.
  ScratchFolder();
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::filesystem::path& path() const { return folder_.path(); }

  // Removes the folders that this user's killed processes left on this machine.
  static void RemoveAbandoned();

 private:
  int lock_ = -1;
  TemporaryPath folder_;
};

// A hidden name that no other call, and no other running process, gives.
std::filesystem::path UnusedNameIn(const std::filesystem::path& folder);

}  // namespace stepscope
