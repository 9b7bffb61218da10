// Finds out from /proc which processes listen on a TCP port of this machine. It makes no connection.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace stepscope::os {

// Returns the listening sockets that would accept a connection to this address, named as in the links of /proc/PID/fd.
// `host` is written as in a URL.
std::set<std::string> FindServingSockets(const std::string& host, int port, const std::string& root = {});
// Returns those of `pids` that hold one of the sockets.
std::set<int> FindSocketHolders(const std::set<int>& pids, const std::set<std::string>& sockets,
                                const std::string& root = {});
// Returns those of `pids` that listen on the port.
std::set<int> FindListenersAmong(const std::set<int>& pids, int port, const std::string& root = {});

struct ListeningProcess {
  int pid = 0;
  std::vector<std::string> command_line;
  std::filesystem::path working_directory;
};

// If workers have inherited the socket, this returns their parent. It returns nothing if there is no listener or we may
// not inspect it.
std::optional<ListeningProcess> FindListener(int port, const std::string& root = {});

}  // namespace stepscope::os
