#include "serving/handover/lease.h"

#include <netdb.h>
#include <poll.h>

#include <optional>

#include "base/core/numbers.h"
#include "base/net/url.h"
#include "base/os/kernel_files.h"
#include "base/os/ports.h"
#include "base/os/process_tree.h"
#include "serving/handover/protocol.h"

namespace stepscope::handover {
namespace {

constexpr int kYieldTimeoutMs = 30'000;
constexpr int kResumeTimeoutMs = 5'000;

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
bool Wraps(std::string_view name, int port) {
  const std::optional<int> engine = LeadingNumber<int>(name);
  if (!name.ends_with(".sock") || !engine) return false;
  if (name.ends_with("-" + std::to_string(port) + ".sock")) return true;
  return !os::ListenersAmong(os::ProcessTree(*engine).Refresh(), port).empty();
}

// Nothing at the connection's end, after a signal, or when the time is up.
std::optional<std::string> ReceiveLine(int socket, int timeout_ms) {
  std::string line;
  pollfd waiting{socket, POLLIN};
  for (char c = 0; poll(&waiting, 1, timeout_ms) == 1 && read(socket, &c, 1) == 1; line += c) {
    if (c == '\n') return line;
  }
  return std::nullopt;
}

}  // namespace

Lease::Lease(std::string_view url, const std::filesystem::path& folder) {
  const net::Url server = net::ParseUrl(url);
  if (!os::IsPrivateFolder(folder)) return;
  for (const std::string& name : os::ListFolder(folder)) {
    if (!Wraps(name, server.port) || !NamesThisMachine(server)) continue;
    socket_ = OpenSocket(folder / name, connect);
    if (socket_ >= 0) break;
  }
  if (socket_ < 0) return;
  const std::string answer = ReceiveLine(socket_, kYieldTimeoutMs).value_or("it gave no answer");
  if (answer.empty()) return;
  problem_ = "`stepscope run` wraps this server and could not hand CUPTI over: " + answer +
             ". The trace may lack GPU events; if so, restart the server with `stepscope run --no-inject`.";
}

Lease::~Lease() {
  if (socket_ < 0) return;
  shutdown(socket_, SHUT_WR);
  ReceiveLine(socket_, kResumeTimeoutMs);
  close(socket_);
}

}  // namespace stepscope::handover
