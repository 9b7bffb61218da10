// The wrapper, `stepscope run`, listens on "<engine pid>-<engine port>.sock" in the runtime folder. Connecting asks it
// to release CUPTI. It answers with one line, which is empty on success, and resumes when the last connection closes.
// The kernel closes the connections of a process that dies, so no lease outlives its holder.
//
// On "<engine pid>-<engine port>.facts" the wrapper answers with its WrapperFacts, and changes nothing.
#pragma once

#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include <cerrno>
#include <filesystem>

namespace stepscope::handover {

inline constexpr const char* kLeaseEnding = ".sock";
inline constexpr const char* kFactsEnding = ".facts";

// Makes a stream socket and calls bind or connect on it. Returns the socket, or -1 with errno set.
inline int OpenSocket(const std::filesystem::path& path, int (*attach)(int, const sockaddr*, socklen_t)) {
  sockaddr_un address{.sun_family = AF_UNIX};
  errno = ENAMETOOLONG;
  if (path.native().copy(address.sun_path, sizeof address.sun_path) == sizeof address.sun_path) return -1;
  const int descriptor = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
  if (descriptor < 0 || attach(descriptor, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0)
    return descriptor;
  const int cause = errno;
  close(descriptor);
  errno = cause;
  return -1;
}

}  // namespace stepscope::handover
