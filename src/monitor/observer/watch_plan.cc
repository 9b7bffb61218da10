#include "monitor/observer/watch_plan.h"

#include "base/net/url.h"
#include "serving/server/launch_line.h"

namespace stepscope::observer {

WatchPlan PlanWatch(const std::vector<std::string>& words, const RunOptions& options) {
  WatchPlan plan;
  const server::LaunchLine line(words);
  // Another program's --port may be anything, and a stray request can corrupt a ZeroMQ channel.
  std::string server;
  if (const engines::Engine* engine = line.engine()) {
    plan.name = engine->name;
    plan.description = engine;
    plan.port = line.Port();
    if (!line.Setting("port")) plan.other_port = line.HostPort(engine->server.newer_default_port);
    server = line.Url();
  }
  const engines::MetricsTraits& metrics = plan.description->metrics;
  if (metrics.needs_key) plan.api_key = line.ApiKey();

  // Where the metrics are said to be elsewhere, the engine's default port may well be another server's.
  const bool port_is_certain = options.metrics_port == 0 || options.metrics_port == plan.port || line.Flag({"--port"});
  if (!server.empty() && port_is_certain) {
    for (const std::string& path : metrics.health) plan.health_urls.push_back(server + path);
  }
  if (!port_is_certain) plan.port = 0;
  if (port_is_certain) plan.server_url = server;
  if (options.metrics_port != 0 && options.metrics_port != plan.port) {
    server = net::UrlOfListener(server.empty() ? "" : net::ParseUrl(server).host, options.metrics_port);
  }
  if (plan.server_url.empty()) plan.server_url = server;

  std::string path = options.metrics_path.empty() ? metrics.path : options.metrics_path;
  if (path.empty() && options.metrics_port != 0) path = "/metrics";
  if (server.empty()) {
    plan.no_metrics_reason = plan.name.empty()  ? "the command is no known engine"
                             : line.container() ? "the container does not publish the engine's port with -p"
                                                : "the engine's port is not known";
    plan.no_metrics_reason += ". If it serves a Prometheus page, give --metrics-port.";
  } else if (path.empty()) {
    plan.no_metrics_reason = plan.description->advice.metrics;
  } else {
    plan.metrics_url = server + (path.starts_with('/') ? "" : "/") + path;
  }
  return plan;
}

}  // namespace stepscope::observer
