#include "base/os/ports.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/text.h"
#include "base/os/kernel_files.h"
#include "base/os/process.h"

namespace stepscope::os {
namespace {

// As the links in /proc/PID/fd name them.
std::set<std::string> ListeningSockets(int port, const std::string& root) {
  constexpr std::size_t kAddress = 1, kState = 3, kInode = 9;
  constexpr std::string_view kListening = "0A";
  const std::string ending = fmt::format(":{:04X}", port);
  std::set<std::string> sockets;
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    const std::string text = ReadText(root + table);
    for (const std::string_view line : Split(text, '\n')) {
      std::vector<std::string_view> fields = Split(line, ' ');
      std::erase(fields, "");
      if (fields.size() > kInode && fields[kState] == kListening && fields[kAddress].ends_with(ending)) {
        sockets.insert(fmt::format("socket:[{}]", fields[kInode]));
      }
    }
  }
  return sockets;
}

std::filesystem::path TargetOf(const std::string& link) {
  std::error_code gone;
  return std::filesystem::read_symlink(link, gone);
}

}  // namespace

std::set<int> ListenersAmong(const std::set<int>& pids, int port, const std::string& root) {
  const std::set<std::string> sockets = ListeningSockets(port, root);
  std::set<int> listeners;
  if (sockets.empty()) return listeners;
  for (const int pid : pids) {
    const std::string folder = fmt::format("{}/proc/{}/fd/", root, pid);
    const auto listens = [&](const std::string& name) { return sockets.contains(TargetOf(folder + name)); };
    if (std::ranges::any_of(ListFolder(folder), listens)) listeners.insert(pid);
  }
  return listeners;
}

std::optional<ListeningProcess> FindListener(int port, const std::string& root) {
  const std::vector<int> all = ListIds(root + "/proc");
  const std::set<int> listeners = ListenersAmong({all.begin(), all.end()}, port, root);
  for (const int pid : listeners) {
    const std::optional<ProcessStat> stat = ReadProcessStat(root, pid);
    if (!stat || listeners.contains(stat->parent)) continue;
    return ListeningProcess{pid, ReadCommandLine(root, pid), TargetOf(fmt::format("{}/proc/{}/cwd", root, pid))};
  }
  return std::nullopt;
}

}  // namespace stepscope::os
