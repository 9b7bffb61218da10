#include "serving/profile/port_checker.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <utility>

#include "base/core/resources.h"
#include "base/core/text.h"
#include "base/core/toml_reader.h"
#include "base/os/kernel_files.h"
#include "base/os/ports.h"
#include "base/os/process.h"
#include "serving/server/shell_words.h"

namespace stepscope::profile {
namespace {

bool IsIndirectLauncher(const std::string& word) {
  static const std::vector<std::string> launchers = [] {
    std::vector<std::string> names;
    TableReader::Parse({"launchers.toml", ResourceContent("launchers.toml")}, [&](const TableReader& table) {
      table.Read({{"indirect", names}});
    });
    return names;
  }();
  return std::ranges::count(launchers, std::filesystem::path(word).filename().string()) > 0;
}

// Whether we may not list the process's open files, as with a server under sudo. A process that has exited holds none.
bool IsUnreadable(int pid, const std::string& root) {
  const auto stat = os::ReadProcessStat(root, pid);
  return stat && stat->state != 'Z' && access(fmt::format("{}/proc/{}/fd", root, pid).c_str(), R_OK) != 0 &&
         errno == EACCES;
}

// Only the program is named, because its flags may hold keys.
std::string DescribeProcess(int pid, const std::string& root) {
  return fmt::format("process {} ({})", pid, Printable(os::ReadLine(fmt::format("{}/proc/{}/comm", root, pid))));
}

[[noreturn]] void ThrowPortConflict(int port, const std::string& holder) {
  throw PortConflictError(fmt::format(
      "port {} is held by {}, which this launch did not start, so its figures would not be your server's. Stop that "
      "program, or give your server another --port.",
      port, holder));
}

}  // namespace

PortChecker::PortChecker(const std::vector<std::string>& command, std::string root)
    : root_(std::move(root)), indirect_(std::ranges::any_of(command, [](const std::string& word) {
        return std::ranges::any_of(server::ShellWords(word), IsIndirectLauncher);
      })) {}

bool PortChecker::RunsIndirectLauncher(const std::set<int>& processes) const {
  return std::ranges::any_of(processes, [&](int pid) {
    std::vector<std::string> words = os::ReadCommandLine(root_, pid);
    words.resize(2);  // A launcher that is a script comes after its interpreter.
    return std::ranges::any_of(words, IsIndirectLauncher);
  });
}

void PortChecker::Check(const net::Url& address, const std::set<int>& processes) {
  if (!address.IsLoopback() && !net::PortIsTaken(address)) return;
  const auto listening = [&] { return os::FindServingSockets(address.host, address.port, root_); };
  const std::set<std::string> sockets = listening();
  if (sockets.empty()) return;
  const std::set<std::string> earlier = std::exchange(sockets_, sockets);
  indirect_ = indirect_ || RunsIndirectLauncher(processes);
  for (const std::string& socket : sockets) {
    if (!os::FindSocketHolders(processes, {socket}, root_).empty()) continue;
    if (!indirect_) {
      const std::vector<int> all = os::ListIds(root_ + "/proc");
      const std::set<int> holders = os::FindSocketHolders({all.begin(), all.end()}, {socket}, root_);
      if (!holders.empty()) ThrowPortConflict(address.port, DescribeProcess(*holders.begin(), root_));
      // Our own server may have closed it in the meantime.
      if (!listening().contains(socket)) continue;
      if (std::ranges::none_of(processes, [&](int pid) { return IsUnreadable(pid, root_); }))
        ThrowPortConflict(address.port, "a process of another user or container");
    }
    const auto is_earlier = [&](const std::string& other) { return earlier.contains(other); };
    if (!earlier.empty() && std::ranges::none_of(sockets, is_earlier)) {
      throw PortConflictError(
          fmt::format("the server on port {} was replaced while it was in use, so the figures may be another "
                      "server's. Check that nothing else uses this port, or give your server another --port.",
                      address.port));
    }
  }
}

}  // namespace stepscope::profile
