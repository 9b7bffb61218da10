#pragma once

#include <sys/types.h>

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

// What /proc tells about other processes.
namespace stepscope::os {

std::vector<pid_t> Descendants(pid_t ancestor);

struct Listener {
  pid_t pid = 0;
  std::vector<std::string> command_line;
  std::filesystem::path working_directory;
};

// The process that listens on a TCP port of this machine; the oldest, where several share the socket. Nothing where
// there is none or we may not look at it.
std::optional<Listener> FindListener(int port);

}  // namespace stepscope::os
