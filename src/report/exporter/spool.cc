#include "report/exporter/spool.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/core/error.h"
#include "base/core/temporary.h"

namespace stepscope::exporter {

Spool::Spool(std::filesystem::path folder) : folder_(std::move(folder)) {
  // Network file systems lack O_TMPFILE, so the file gets a name, which is removed as soon as it is open.
  const TemporaryPath name(UnusedNameIn(folder_));
  descriptor_ = open(name.path().c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  if (descriptor_ < 0) Fail();
}

Spool::~Spool() { close(descriptor_); }

std::int64_t Spool::Append(const void* bytes, std::size_t size) {
  const std::int64_t offset = size_.fetch_add(static_cast<std::int64_t>(size));
  for (std::size_t done = 0; done < size;) {
    const ssize_t count = pwrite(descriptor_, static_cast<const char*>(bytes) + done, size - done, offset + done);
    if (count < 0 && errno != EINTR) Fail();
    if (count > 0) done += count;
  }
  return offset;
}

void Spool::Read(std::int64_t offset, void* bytes, std::size_t size) const {
  for (std::size_t done = 0; done < size;) {
    errno = EIO;
    const ssize_t count = pread(descriptor_, static_cast<char*>(bytes) + done, size - done, offset + done);
    if (count <= 0 && errno != EINTR) Fail();
    if (count > 0) done += count;
  }
}

void Spool::Fail() const {
  const char* cause = strerror(errno);
  throw EnvironmentError(fmt::format("cannot write in {}: {}. Check that the folder exists, is writable and has room.",
                                     folder_.string(), cause));
}

}  // namespace stepscope::exporter
