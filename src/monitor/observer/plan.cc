#include "monitor/observer/plan.h"

#include <fmt/format.h>

#include <charconv>
#include <cstdlib>

#include "base/core/error.h"
#include "base/core/text.h"
#include "base/net/url.h"
#include "serving/server/launch_line.h"

namespace stepscope::observer {

EnginePlan PlanEngine(const std::vector<std::string>& words, const RunOptions& options) {
  EnginePlan plan{.words = words};
  const server::LaunchLine line(words);
  // Another program's --port may be anything, and a stray request can corrupt a ZeroMQ channel.
  std::string server;
  if (const engines::Engine* engine = line.engine()) {
    plan.name = engine->name;
    plan.description = engine;
    plan.port = line.Port();
    server = line.Url();
  }
  const engines::MetricsTraits& metrics = plan.description->metrics;
  if (!metrics.add_flag.empty() && line.takes_more_flags() && !line.Flag({metrics.add_flag})) {
    plan.words.push_back(metrics.add_flag);
  }
  if (metrics.needs_key) {
    const std::string keys = line.Setting("api_key").value_or("");
    plan.api_key = keys.substr(0, keys.find(','));
  }

  // Where the metrics are said to be elsewhere, the engine's default port may well be another server's.
  const bool port_is_certain = options.metrics_port == 0 || options.metrics_port == plan.port || line.Flag({"--port"});
  if (!server.empty() && port_is_certain) {
    for (const std::string& path : metrics.health) plan.health_urls.push_back(server + path);
  }
  if (!port_is_certain) plan.port = 0;
  if (options.metrics_port != 0 && options.metrics_port != plan.port) {
    server = net::UrlOfListener(server.empty() ? "" : net::ParseUrl(server).host, options.metrics_port);
  }

  std::string path = options.metrics_path.empty() ? metrics.path : options.metrics_path;
  if (path.empty() && options.metrics_port != 0) path = "/metrics";
  if (server.empty()) {
    plan.no_metrics_reason = plan.name.empty() ? "the command is no known engine" : "the engine's port is not known";
    plan.no_metrics_reason += ". If it serves a Prometheus page, give --metrics-port.";
  } else if (path.empty()) {
    plan.no_metrics_reason = plan.description->advice.metrics;
  } else {
    plan.metrics_url = server + (path.starts_with('/') ? "" : "/") + path;
  }
  return plan;
}

Nanos ParseDuration(std::string_view text, std::string_view what) {
  constexpr std::pair<std::string_view, double> kUnits[] = {
      {"", 1e9}, {"ms", 1e6}, {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}};
  double number = -1;
  const char* rest = std::from_chars(text.begin(), text.end(), number).ptr;
  for (const auto& [unit, nanos] : kUnits) {
    if (std::string_view(rest, text.end()) == unit && number >= 0 && number * nanos < 1e18)
      return static_cast<Nanos>(number * nanos);
  }
  throw InputError(
      fmt::format("{} is \"{}\", which is no duration. Write it as 30s, 5m or 1h.", what, Printable(text)));
}

std::string VariableName(std::string_view suffix) {
  const std::string ours = fmt::format("STEPSCOPE_{}", suffix), theirs = fmt::format("GRAPHSIGNAL_{}", suffix);
  return !std::getenv(ours.c_str()) && std::getenv(theirs.c_str()) ? theirs : ours;
}

std::string Variable(std::string_view suffix) {
  const char* value = std::getenv(VariableName(suffix).c_str());
  return value ? std::string(Trim(value)) : "";
}

}  // namespace stepscope::observer
