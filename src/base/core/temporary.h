#pragma once

#include <filesystem>

namespace stepscope {

// A file or an empty folder that is removed when this object is destroyed or a signal ends the program. Construct the
// object before you create the path, and construct a folder's object before those of its entries.
class TemporaryPath {
 public:
  explicit TemporaryPath(std::filesystem::path path);
  ~TemporaryPath();
  TemporaryPath(const TemporaryPath&) = delete;
  TemporaryPath& operator=(const TemporaryPath&) = delete;

  const std::filesystem::path& path() const;

  // A signal handler calls this before it ends the program.
  static void RemoveAll();

 private:
  struct Node;
  Node* node_;
};

// A folder in $TMPDIR that only this user can read, and that is removed with its contents. It stays locked while this
// object exists, so that a later run can tell a folder in use from one that a killed process left.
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

// Returns a hidden file name that no other call or running process uses.
std::filesystem::path UnusedNameIn(const std::filesystem::path& folder);

}  // namespace stepscope
