#include "serving/handover/connect.h"

#include <netdb.h>
#include <poll.h>

#include <optional>

#include "base/core/numbers.h"
#include "base/net/url.h"
#include "base/os/kernel_files.h"
#include "base/os/ports.h"
#include "base/os/process_tree.h"
#include "base/os/runtime_folder.h"
#include "serving/handover/protocol.h"

namespace stepscope::handover {
namespace {

// Only an address of this machine can be bound.
bool NamesThisMachine(const net::Url& url) {
  if (url.IsLoopback()) return true;
  const std::string host = url.host.starts_with('[') ? url.host.substr(1, url.host.size() - 2) : url.host;
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* addresses = nullptr;
  if (getaddrinfo(host.c_str(), nullptr, &wanted, &addresses) != 0) return false;
  bool local = false;
  for (const addrinfo* address = addresses; address && !local; address = address->ai_next) {
    const int probe = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (probe < 0) continue;
    local = bind(probe, address->ai_addr, address->ai_addrlen) == 0;
    close(probe);
  }
  freeaddrinfo(addresses);
  return local;
}

// A wrapper around a script does not know its engine's port, but /proc does.
bool Wraps(std::string_view name, std::string_view ending, int port) {
  const std::optional<int> engine = LeadingNumber<int>(name);
  if (!name.ends_with(ending) || !engine) return false;
  if (name.ends_with("-" + std::to_string(port) + std::string(ending))) return true;
  return !os::ListenersAmong(os::ProcessTree(*engine).Refresh(), port).empty();
}

}  // namespace

std::optional<std::string> ReceiveLine(int socket, int timeout_ms) {
  std::string line;
  pollfd waiting{socket, POLLIN};
  for (char c = 0; poll(&waiting, 1, timeout_ms) == 1 && read(socket, &c, 1) == 1; line += c) {
    if (c == '\n') return line;
  }
  return std::nullopt;
}

int ConnectToWrapper(std::string_view url, const std::filesystem::path& folder, std::string_view ending) {
  const net::Url server = net::ParseUrl(url);
  if (!os::IsPrivateFolder(folder)) return -1;
  for (const std::string& name : os::ListFolder(folder)) {
    if (!Wraps(name, ending, server.port) || !NamesThisMachine(server)) continue;
    if (const int socket = OpenSocket(folder / name, connect); socket >= 0) return socket;
  }
  return -1;
}

}  // namespace stepscope::handover
