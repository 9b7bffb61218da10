#include "monitor/observer/engine_client.h"

#include <fmt/format.h>

#include "base/core/text.h"
#include "base/net/url.h"
#include "base/os/ports.h"
#include "base/os/process_tree.h"

namespace stepscope::observer {

// The engine's version decides which of two default ports it uses, so this looks in /proc.
std::string EngineClient::WithActualPort(const std::string& url) {
  if (addresses_.other_port == 0) return url;
  if (port_ == 0) {
    const std::set<int> pids = os::ProcessTree(pid_).Refresh();
    for (const int port : {addresses_.port, addresses_.other_port}) {
      if (!os::FindListenersAmong(pids, port).empty()) port_ = port;
    }
  }
  return port_ == 0 ? url : Replaced(url, fmt::format(":{}/", addresses_.port), fmt::format(":{}/", port_.load()));
}

Fetch EngineClient::MakeFetch(std::string api_key) {
  return [this, api_key = std::move(api_key)](const std::string& url) {
    // The server is our own child. Its certificate is for its public name, not for the address that is used here.
    net::Request request{.url = WithActualPort(url),
                         .timeout = std::chrono::seconds(5),
                         .max_bytes = 16 << 20,
                         .tls = {.insecure = true},
                         .unix_socket = addresses_.unix_socket};
    if (!api_key.empty()) request.headers.push_back("Authorization: Bearer " + api_key);
    return net::Send(std::move(request));
  };
}

SystemView EngineClient::MakeSystemView() {
  if (!addresses_.unix_socket.empty())
    return {.processes = [](const std::set<int>& pids, bool) { return ReadProcessStates(pids, 0); }};
  const auto port = [this, planned = net::ParseUrl(addresses_.server_url).port] {
    return port_ != 0 ? port_.load() : planned;
  };
  return {[port] { return ReadConnections(port()); },
          [port](const std::set<int>& pids, bool with_listeners) {
            return ReadProcessStates(pids, with_listeners ? port() : 0);
          }};
}

}  // namespace stepscope::observer
