#include "monitor/observer/engine_addresses.h"

#include <filesystem>
#include <fstream>

#include "base/core/text.h"
#include "base/net/url.h"
#include "knowledge/engines/advice.h"
#include "knowledge/engines/metrics_traits.h"
#include "knowledge/engines/server_traits.h"

namespace stepscope::observer {
namespace {

// Returns "" if the engine listens on a port. llama-server takes a socket's path as its host.
std::string UnixSocketOf(const server::LaunchCommand& line) {
  const std::string host = line.Setting("host").value_or("");
  return line.Setting("unix_socket").value_or(host.ends_with(".sock") ? host : "");
}

std::vector<std::string> KeysInFile(const server::LaunchCommand& line) {
  const std::string path = line.Setting("api_key_file").value_or("");
  std::error_code ignored;
  // Reading a pipe would take the keys from the engine.
  if (line.container() || !std::filesystem::is_regular_file(path, ignored)) return {};
  std::vector<std::string> keys;
  std::ifstream file(path);
  for (std::string text; std::getline(file, text);) {
    if (const std::string_view key = Trim(text); !key.empty() && !key.starts_with('#')) keys.emplace_back(key);
  }
  return keys;
}

}  // namespace

EngineAddresses FindAddresses(const server::LaunchCommand& line, const RunOptions& options) {
  EngineAddresses addresses;
  // Only a known engine's port is contacted. Another program's may be anything, and a stray request can corrupt a
  // ZeroMQ channel.
  std::string server;
  const std::string socket = UnixSocketOf(line), prefix = line.Setting("route_prefix").value_or("");
  const bool has_no_port = !socket.empty() || line.Setting("no_http");
  if (const engines::Engine* engine = line.engine()) {
    addresses.name = engine->name;
    addresses.engine = engine;
    if (!has_no_port) {
      addresses.port = line.Port();
      if (!line.Setting("port")) addresses.other_port = line.HostPort(engine->server.newer_default_port);
      server = line.Url();
    } else if (!socket.empty() && !line.container() && options.metrics_port == 0) {
      addresses.unix_socket = socket;
      server = line.Setting("certificate") ? "https://localhost" : "http://localhost";
    }
  }
  const engines::MetricsTraits& metrics = addresses.engine->metrics;
  if (metrics.needs_key) addresses.api_key = line.ApiKey();
  addresses.file_keys = KeysInFile(line);
  if (metrics.needs_key && addresses.api_key.empty() && !addresses.file_keys.empty())
    addresses.api_key = addresses.file_keys.front();

  // If the user says that the metrics are elsewhere, the engine's default port may belong to another server.
  const bool port_is_certain =
      options.metrics_port == 0 || options.metrics_port == addresses.port || line.Flag({"--port"});
  if (!server.empty() && port_is_certain) {
    const std::string routes = server + prefix;
    for (const std::string& path : metrics.health) addresses.health_urls.push_back(routes + path);
  }
  if (!port_is_certain) addresses.port = 0;
  if (port_is_certain) addresses.server_url = server;
  if (options.metrics_port != 0 && options.metrics_port != addresses.port) {
    server = net::UrlOfListener(server.empty() ? "" : net::ParseUrl(server).host, options.metrics_port);
  }
  if (addresses.server_url.empty()) addresses.server_url = server;

  std::string path = options.metrics_path.empty() ? prefix + metrics.path : options.metrics_path;
  if (path.empty() && options.metrics_port != 0) path = "/metrics";
  if (server.empty()) {
    addresses.no_metrics_reason = addresses.name.empty() ? "the command is not a known engine"
                                  : has_no_port          ? "the engine serves HTTP on no port"
                                  : line.container()     ? "the container does not publish the engine's port with -p"
                                                         : "the engine's port is not known";
    addresses.no_metrics_reason += ". If it serves Prometheus metrics, give --metrics-port.";
  } else if (path.empty()) {
    addresses.no_metrics_reason = addresses.engine->advice.metrics;
  } else {
    addresses.metrics_url = server + (path.starts_with('/') ? "" : "/") + path;
  }
  return addresses;
}

}  // namespace stepscope::observer
