#include "monitor/snapshot/system.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <ctime>
#include "base/core/numbers.h"

namespace stepscope::snapshot {
namespace {

constexpr off_t kMaxFileBytes = off_t{64} << 20;

struct ProcessStatus {
  bool ended = false;
  std::uint64_t start_ticks = 0;
};

std::optional<ProcessStatus> ReadStatus(const std::string& pid) {
  const std::optional<std::string> line = ReadPlainFile("/proc/" + pid + "/stat");
  // The second field is a name in brackets, which may itself hold spaces and brackets.
  std::size_t at = line ? line->rfind(") ") : std::string::npos;
  if (at == std::string::npos) return std::nullopt;
  at += 2;
  ProcessStatus status{.ended = (*line)[at] == 'Z' || (*line)[at] == 'X'};
  for (int field = 3; field < 22; ++field) {
    at = line->find(' ', at);
    if (at++ == std::string::npos) return std::nullopt;
  }
  status.start_ticks = LeadingNumber<std::uint64_t>(std::string_view(*line).substr(at)).value_or(0);
  return status;
}

int WriteAll(int descriptor, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return errno;
    if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
  }
  return 0;
}

}  // namespace

std::optional<std::string> ReadPlainFile(const std::string& path) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return std::nullopt;
  std::optional<std::string> content;
  struct stat status {};
  if (fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode) && status.st_size <= kMaxFileBytes) {
    // Files under /proc report a size of 0, and we need only their beginning.
    content.emplace(status.st_size > 0 ? status.st_size : 4096, '\0');
    std::size_t size = 0;
    while (size < content->size()) {
      const ssize_t got = read(descriptor, content->data() + size, content->size() - size);
      if (got > 0) size += static_cast<std::size_t>(got);
      if (got == 0 || (got < 0 && errno != EINTR)) break;
    }
    content->resize(size);
  }
  close(descriptor);
  return content;
}

int ReplaceFile(const std::string& path, std::string_view content) {
  const std::string temporary = path + ".new";
  const int descriptor = open(temporary.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC | O_NOFOLLOW, 0600);
  if (descriptor < 0) return errno;
  int error = WriteAll(descriptor, content);
  if (close(descriptor) != 0 && error == 0) error = errno;
  if (error == 0 && std::rename(temporary.c_str(), path.c_str()) != 0) error = errno;
  if (error != 0) unlink(temporary.c_str());
  return error;
}

std::int64_t EpochNs() {
  timespec now{};
  clock_gettime(CLOCK_REALTIME, &now);
  return std::int64_t{now.tv_sec} * 1'000'000'000 + now.tv_nsec;
}

ProcessId ThisProcess() { return {getpid(), ReadStatus("self").value_or(ProcessStatus{}).start_ticks}; }

bool IsAlive(ProcessId process) {
  const std::optional<ProcessStatus> status = ReadStatus(std::to_string(process.pid));
  return status && !status->ended && (process.start_ticks == 0 || status->start_ticks == process.start_ticks);
}

}  // namespace stepscope::snapshot
