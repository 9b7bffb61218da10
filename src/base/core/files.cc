#include "base/core/files.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstring>
#include <utility>

#include "base/core/error.h"

namespace stepscope {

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

AtomicFile::AtomicFile(std::filesystem::path target) : target_(std::move(target)) {
  std::error_code ignored;
  if (std::filesystem::is_other(target_, ignored)) {
    descriptor_ = open(target_.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    // Renaming over a link would replace the link and leave the file that it names as it was.
    if (auto real = std::filesystem::canonical(target_, ignored); !real.empty()) target_ = std::move(real);
    static std::atomic<int> serial;
    temporary_ = target_.parent_path() / fmt::format(".stepscope-{}-{}.tmp", getpid(), serial++);
    descriptor_ = open(temporary_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  }
  if (descriptor_ < 0) Fail();
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_.empty()) unlink(temporary_.c_str());
}

void AtomicFile::Write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t count = write(descriptor_, bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) Fail();
    if (count > 0) bytes.remove_prefix(count);
  }
}

void AtomicFile::Commit() {
  if (close(std::exchange(descriptor_, -1)) != 0) Fail();
  if (!temporary_.empty() && rename(temporary_.c_str(), target_.c_str()) != 0) Fail();
  temporary_.clear();
}

void AtomicFile::Fail() const {
  const char* cause = strerror(errno);
  throw EnvironmentError(fmt::format("cannot write {}: {}. Check that its folder exists, is writable and has room.",
                                     target_.string(), cause));
}

void WriteFileAtomically(const std::filesystem::path& path, std::string_view content) {
  AtomicFile file(path);
  file.Write(content);
  file.Commit();
}

}  // namespace stepscope
