#include "base/os/ports.h"

#include <arpa/inet.h>
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>

#include "base/core/text.h"
#include "base/os/kernel_files.h"
#include "base/os/process.h"

namespace stepscope::os {
namespace {

struct ListeningSocket {
  std::string name;
  std::string host;  // It is written as in a URL.
};

// The tables give an address as 32-bit words in hexadecimal, each in this machine's byte order.
std::string FormatAddress(std::string_view digits) {
  std::array<std::uint32_t, 4> words{};
  for (std::size_t i = 0; i < words.size() && 8 * (i + 1) <= digits.size(); ++i)
    std::from_chars(digits.data() + 8 * i, digits.data() + 8 * (i + 1), words[i], 16);
  const bool is_ipv4 = digits.size() == 8;
  char text[INET6_ADDRSTRLEN] = {};
  inet_ntop(is_ipv4 ? AF_INET : AF_INET6, words.data(), text, sizeof text);
  return is_ipv4 ? text : fmt::format("[{}]", text);
}

std::vector<ListeningSocket> ListeningSockets(int port, const std::string& root) {
  constexpr std::size_t kAddress = 1, kState = 3, kInode = 9;
  constexpr std::string_view kListening = "0A";
  const std::string ending = fmt::format(":{:04X}", port);
  std::vector<ListeningSocket> sockets;
  for (const char* table : {"/proc/net/tcp", "/proc/net/tcp6"}) {
    const std::string text = ReadText(root + table);
    for (const std::string_view line : Split(text, '\n')) {
      std::vector<std::string_view> fields = Split(line, ' ');
      std::erase(fields, "");
      if (fields.size() > kInode && fields[kState] == kListening && fields[kAddress].ends_with(ending)) {
        fields[kAddress].remove_suffix(ending.size());
        sockets.push_back({fmt::format("socket:[{}]", fields[kInode]), FormatAddress(fields[kAddress])});
      }
    }
  }
  return sockets;
}

std::filesystem::path ReadLink(const std::string& link) {
  std::error_code gone;
  return std::filesystem::read_symlink(link, gone);
}

}  // namespace

std::set<std::string> FindServingSockets(const std::string& host, int port, const std::string& root) {
  const std::vector<ListeningSocket> sockets = ListeningSockets(port, root);
  const bool is_name = !host.starts_with('[') && host.find_first_not_of("0123456789.") != std::string::npos;
  // The kernel prefers a socket that is bound to the exact address over a wildcard. A host name may mean any address.
  for (const std::string& bound :
       {host, std::string(host.starts_with('[') ? "[::]" : "0.0.0.0"), std::string("[::]")}) {
    std::set<std::string> serving;
    for (const ListeningSocket& socket : sockets) {
      if (is_name || socket.host == bound) serving.insert(socket.name);
    }
    if (!serving.empty()) return serving;
  }
  return {};
}

std::set<int> FindListenersAmong(const std::set<int>& pids, int port, const std::string& root) {
  return FindSocketHolders(pids, FindServingSockets("localhost", port, root), root);
}

std::set<int> FindSocketHolders(const std::set<int>& pids, const std::set<std::string>& sockets,
                                const std::string& root) {
  std::set<int> listeners;
  if (sockets.empty()) return listeners;
  for (const int pid : pids) {
    const std::string folder = fmt::format("{}/proc/{}/fd/", root, pid);
    const auto listens = [&](const std::string& name) { return sockets.contains(ReadLink(folder + name)); };
    if (std::ranges::any_of(ListFolder(folder), listens)) listeners.insert(pid);
  }
  return listeners;
}

std::optional<ListeningProcess> FindListener(int port, const std::string& root) {
  const std::vector<int> all = ListIds(root + "/proc");
  const std::set<int> listeners = FindListenersAmong({all.begin(), all.end()}, port, root);
  for (const int pid : listeners) {
    const std::optional<ProcessStat> stat = ReadProcessStat(root, pid);
    if (!stat || listeners.contains(stat->parent)) continue;
    return ListeningProcess{pid, ReadCommandLine(root, pid), ReadLink(fmt::format("{}/proc/{}/cwd", root, pid))};
  }
  return std::nullopt;
}

}  // namespace stepscope::os
