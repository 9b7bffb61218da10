// Who listens on a TCP port of this machine, as /proc tells. Nothing is contacted.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace stepscope::os {

// The listening sockets that take connections to an address of this machine, as the links in /proc/PID/fd name them.
// `host` is written as in a URL.
std::set<std::string> SocketsServing(const std::string& host, int port, const std::string& root = {});
// Those of `pids` that hold one of the sockets.
std::set<int> HoldersAmong(const std::set<int>& pids, const std::set<std::string>& sockets,
                           const std::string& root = {});
// Those of `pids` that hold a socket which listens on the port.
std::set<int> ListenersAmong(const std::set<int>& pids, int port, const std::string& root = {});

struct ListeningProcess {
  int pid = 0;
  std::vector<std::string> command_line;
  std::filesystem::path working_directory;
};

// The parent, where workers have inherited its socket. Nothing where there is none or we may not look at it.
std::optional<ListeningProcess> FindListener(int port, const std::string& root = {});

}  // namespace stepscope::os
