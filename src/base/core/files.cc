#include "base/core/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <poll.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>
#include <utility>

#include "base/core/error.h"
#include "base/core/numbers.h"

namespace stepscope {
namespace {

// Returns the descriptor that a path such as /proc/self/fd/1 names. /dev/stdout and a user's own link may lead there.
std::optional<int> FindDescriptor(std::filesystem::path path) {
  constexpr int kMaxLinks = 8;
  std::error_code no_link;
  for (int links = 0; links < kMaxLinks && !no_link; ++links) {
    if (path.parent_path() == "/dev/fd" || path.parent_path() == "/proc/self/fd")
      return ParseNumber<int>(path.filename().native());
    path = path.parent_path() / std::filesystem::read_symlink(path, no_link);
  }
  return std::nullopt;
}

// A descriptor is duplicated, because opening its name again would lose its position in the file.
int OpenInPlace(const std::filesystem::path& path, int flags) {
  const std::optional<int> descriptor = FindDescriptor(path);
  return descriptor ? fcntl(*descriptor, F_DUPFD_CLOEXEC, 0) : open(path.c_str(), O_WRONLY | O_CLOEXEC | flags, 0666);
}

EnvironmentError WriteError(const std::filesystem::path& path, int cause) {
  return EnvironmentError(fmt::format("cannot write {}: {}. Check that its folder exists, is writable and has room.",
                                      path.string(), strerror(cause)));
}

}  // namespace

std::string ReadFile(const std::filesystem::path& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  std::string content;
  ssize_t count = -1;
  if (descriptor >= 0) {
    char buffer[1 << 16];
    while ((count = read(descriptor, buffer, sizeof buffer)) > 0 || (count < 0 && errno == EINTR)) {
      if (count > 0) content.append(buffer, count);
    }
  }
  const int cause = errno;
  if (descriptor >= 0) close(descriptor);
  if (count < 0) throw InputError(fmt::format("cannot read {}: {}. Check the path.", path.string(), strerror(cause)));
  return content;
}

int WriteAll(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno == EAGAIN) {
      pollfd writable{descriptor, POLLOUT};
      poll(&writable, 1, -1);
    } else if (errno != EINTR) {
      return errno;
    }
  }
  return 0;
}

bool IsWrittenInPlace(const std::filesystem::path& path) {
  std::error_code ignored;
  return FindDescriptor(path) || std::filesystem::is_other(path, ignored);
}

AtomicFile::AtomicFile(std::filesystem::path target) : target_(std::move(target)) {
  if (IsWrittenInPlace(target_)) {
    descriptor_ = OpenInPlace(target_, 0);
    if (descriptor_ < 0) Fail();
    return;
  }
  // Renaming over a link would replace the link and leave the file that it names as it was.
  std::error_code ignored;
  if (auto real = std::filesystem::canonical(target_, ignored); !real.empty()) target_ = std::move(real);
  temporary_.emplace(UnusedNameIn(target_.parent_path()));
  struct stat old {};
  const bool replaces = stat(target_.c_str(), &old) == 0;
  descriptor_ = open(temporary_path().c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, replaces ? 0600 : 0666);
  if (descriptor_ < 0) Fail();
  if (!replaces) return;
  // If the old group cannot be kept, the new group must not inherit its permissions.
  const bool same_group = fchown(descriptor_, old.st_uid, old.st_gid) == 0 || fchown(descriptor_, -1, old.st_gid) == 0;
  mode_ = old.st_mode & (same_group ? 0777 : 0707);
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
}

void AtomicFile::Write(std::string_view bytes) {
  if (WriteAll(descriptor_, bytes) != 0) Fail();
}

void AtomicFile::Commit() {
  if (mode_) fchmod(descriptor_, *mode_);
  if (close(std::exchange(descriptor_, -1)) != 0) Fail();
  if (temporary_ && rename(temporary_path().c_str(), target_.c_str()) != 0) Fail();
}

void AtomicFile::Fail() const { throw WriteError(target_, errno); }

void AppendToFile(const std::filesystem::path& path, std::string_view content) {
  const int descriptor = OpenInPlace(path, O_APPEND | O_CREAT);
  if (descriptor < 0) throw WriteError(path, errno);
  struct stat before {};
  fstat(descriptor, &before);
  const int cause = WriteAll(descriptor, content) == 0 ? 0 : errno;
  // A failed write is undone, because half a line would corrupt the next line too.
  [[maybe_unused]] const bool restored = cause != 0 && ftruncate(descriptor, before.st_size) == 0;
  if (close(descriptor) != 0 || cause != 0) throw WriteError(path, cause != 0 ? cause : errno);
}

void MakeFolders(const std::filesystem::path& folder) {
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error)
    throw EnvironmentError(fmt::format("cannot make the folder {}: {}. Choose a folder that you can write to.",
                                       folder.string(), error.message()));
}

void WriteFileAtomically(const std::filesystem::path& path, std::string_view content) {
  AtomicFile file(path);
  file.Write(content);
  file.Commit();
}

}  // namespace stepscope
