#include "base/os/table.h"

#include <fmt/core.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <set>
#include <sstream>

namespace stepscope::os {
namespace {

// Processes come and go while we look, so nothing here throws.
std::vector<std::filesystem::path> EntriesOf(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> entries;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    entries.push_back(entry->path());
  }
  return entries;
}

std::map<pid_t, pid_t> ParentOfEachProcess() {
  std::map<pid_t, pid_t> parents;
  for (const auto& folder : EntriesOf("/proc")) {
    const pid_t pid = std::atoi(folder.filename().c_str());
    std::string stat;
    if (pid <= 0 || !std::getline(std::ifstream(folder / "stat"), stat, '\0')) continue;
    // "pid (name) state parent ...", where the name may hold anything.
    std::istringstream after_name(stat.substr(stat.rfind(')') + 1));
    char state = 0;
    if (pid_t parent = 0; after_name >> state >> parent) parents[pid] = parent;
  }
  return parents;
}

// As the links in /proc/PID/fd name them.
std::set<std::string> ListeningSockets(int port) {
  constexpr std::string_view kListening = "0A";
  std::set<std::string> sockets;
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    std::ifstream file(table);
    for (std::string line; std::getline(file, line);) {
      std::istringstream row(line);
      std::string column[10];
      for (std::string& value : column) row >> value;
      if (column[3] == kListening && column[1].ends_with(fmt::format(":{:04X}", port))) {
        sockets.insert("socket:[" + column[9] + "]");
      }
    }
  }
  return sockets;
}

bool HoldsOneOf(pid_t pid, const std::set<std::string>& sockets) {
  const auto descriptors = EntriesOf(fmt::format("/proc/{}/fd", pid));
  return std::any_of(descriptors.begin(), descriptors.end(), [&](const std::filesystem::path& link) {
    std::error_code ignored;
    return sockets.contains(std::filesystem::read_symlink(link, ignored).string());
  });
}

}  // namespace

std::vector<pid_t> Descendants(pid_t ancestor) {
  std::multimap<pid_t, pid_t> children;
  for (const auto& [pid, parent] : ParentOfEachProcess()) children.emplace(parent, pid);
  std::vector<pid_t> found = {ancestor};
  for (std::size_t i = 0; i < found.size(); ++i) {
    while (const auto child = children.extract(found[i])) found.push_back(child.mapped());
  }
  found.erase(found.begin());
  return found;
}

std::optional<Listener> FindListener(int port) {
  const std::set<std::string> sockets = ListeningSockets(port);
  if (sockets.empty()) return std::nullopt;
  for (const auto& [pid, parent] : ParentOfEachProcess()) {
    if (!HoldsOneOf(pid, sockets) || HoldsOneOf(parent, sockets)) continue;
    Listener listener{.pid = pid};
    std::ifstream command_line(fmt::format("/proc/{}/cmdline", pid));
    for (std::string word; std::getline(command_line, word, '\0');) listener.command_line.push_back(word);
    std::error_code ignored;
    listener.working_directory = std::filesystem::read_symlink(fmt::format("/proc/{}/cwd", pid), ignored);
    return listener;
  }
  return std::nullopt;
}

}  // namespace stepscope::os
