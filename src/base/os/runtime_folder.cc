#include "base/os/runtime_folder.h"

#include <sys/stat.h>
#include <unistd.h>

#include <cstdlib>

#include "base/core/error.h"

namespace stepscope::os {

std::filesystem::path RuntimeFolder() {
  const char* chosen = std::getenv("STEPSCOPE_RUNTIME_DIR");
  return chosen && *chosen ? chosen : "/tmp/stepscope-" + std::to_string(geteuid());
}

bool IsPrivateFolder(const std::filesystem::path& folder) {
  struct stat status {};
  return lstat(folder.c_str(), &status) == 0 && S_ISDIR(status.st_mode) && status.st_uid == geteuid() &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

void MakePrivateFolder(const std::filesystem::path& folder) {
  mkdir(folder.c_str(), S_IRWXU);
  if (IsPrivateFolder(folder)) return;
  throw EnvironmentError(
      folder.string() +
      " cannot be created, or is not private to this user. Set STEPSCOPE_RUNTIME_DIR to a private folder.");
}

}  // namespace stepscope::os
