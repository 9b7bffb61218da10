// The side of the protocol that `profile` and other commands use: it implements lease.h and wrapper_facts.h.
#include <netdb.h>
#include <poll.h>
#include <optional>

#include "base/core/json.h"
#include "base/core/numbers.h"
#include "base/net/url.h"
#include "base/os/kernel_files.h"
#include "base/os/ports.h"
#include "base/os/process_tree.h"
#include "base/os/runtime_folder.h"
#include "serving/handover/lease.h"
#include "serving/handover/protocol.h"
#include "serving/handover/wrapper_facts.h"

namespace stepscope::handover {
namespace {

constexpr int kYieldTimeoutMs = 30'000, kAnswerTimeoutMs = 5'000;

// An address belongs to this machine if a socket can be bound to it.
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
  return !os::FindListenersAmong(os::ProcessTree(*engine).Refresh(), port).empty();
}

// Returns nothing if the connection ends, a signal arrives or the time is up.
std::optional<std::string> ReceiveLine(int socket, int timeout_ms) {
  std::string line;
  pollfd waiting{socket, POLLIN};
  for (char c = 0; poll(&waiting, 1, timeout_ms) == 1 && read(socket, &c, 1) == 1; line += c) {
    if (c == '\n') return line;
  }
  return std::nullopt;
}

// Returns a connection to the socket with this ending of the server's wrapper, or -1. Throws for a malformed URL.
int ConnectToWrapper(std::string_view url, const std::filesystem::path& folder, std::string_view ending) {
  const net::Url server = net::ParseUrl(url);
  if (!os::IsPrivateFolder(folder)) return -1;
  for (const std::string& name : os::ListFolder(folder)) {
    if (!Wraps(name, ending, server.port) || !NamesThisMachine(server)) continue;
    if (const int socket = OpenSocket(folder / name, connect); socket >= 0) return socket;
  }
  return -1;
}

}  // namespace

Lease::Lease(std::string_view url, const std::filesystem::path& folder)
    : socket_(ConnectToWrapper(url, folder, kLeaseEnding)) {
  if (socket_ < 0) return;
  const std::string answer = ReceiveLine(socket_, kYieldTimeoutMs).value_or("it gave no answer");
  if (answer.empty()) return;
  problem_ = "`stepscope run` wraps this server and could not hand CUPTI over: " + answer +
             ". The trace may lack GPU events; if so, restart the server with `stepscope run --no-inject`.";
}

Lease::~Lease() {
  if (socket_ < 0) return;
  shutdown(socket_, SHUT_WR);
  ReceiveLine(socket_, kAnswerTimeoutMs);
  close(socket_);
}

std::string ToLine(const WrapperFacts& facts) {
  return DumpJson(Json{{"admin_key", facts.admin_key},
                       {"trace_folder", facts.trace_folder},
                       {"hides_graph_kernels", facts.hides_graph_kernels}},
                  -1);
}

WrapperFacts AskWrapper(std::string_view url, const std::filesystem::path& folder) {
  const int socket = ConnectToWrapper(url, folder, kFactsEnding);
  if (socket < 0) return {};
  const Json answer = ParseJson(ReceiveLine(socket, kAnswerTimeoutMs).value_or(""));
  close(socket);
  if (!answer.is_object()) return {};
  return {answer.value("admin_key", ""), answer.value("trace_folder", ""), answer.value("hides_graph_kernels", false)};
}

}  // namespace stepscope::handover
