#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/core/units.h"
#include "knowledge/engines/engine.h"

namespace stepscope::observer {

inline constexpr int kDefaultPort = 18259;

// The flags of `stepscope run`.
struct RunOptions {
  std::string listen_host = "127.0.0.1";
  int listen_port = kDefaultPort;
  int metrics_port = 0;  // 0: the engine's.
  std::string metrics_path;
  std::string cuda_graph_trace = "graph";
  std::string rocm_kernel_trace = "none";
  bool no_inject = false;
  std::string interval = "1s";
  std::optional<std::string> linger;  // Empty: until a signal.
  std::string state_file;             // Empty: a new file in the runtime folder.
  std::string otlp_endpoint;
  std::string otlp_interval = "5s";
  std::vector<std::string> catalogs;
};

// What to start and where to watch it.
struct EnginePlan {
  std::vector<std::string> words;
  std::string name;  // Empty where the command is no known engine.
  const engines::Engine* description = &engines::UnknownEngine();
  int port = 0;             // 0: not known.
  std::string metrics_url;  // Empty: nothing is scraped.
  std::string no_metrics_reason;
  std::string api_key;  // For the metrics page, where that needs it.
  std::vector<std::string> health_urls;
};

EnginePlan PlanEngine(const std::vector<std::string>& words, const RunOptions& options);

// "60s", "5m", "1h", "250ms"; a bare number is seconds. Throws InputError, naming `what`.
Nanos ParseDuration(std::string_view text, std::string_view what);

// STEPSCOPE_<suffix>, unless only Graphsignal's variable of that name is set.
std::string VariableName(std::string_view suffix);
// Its value; empty where it is not set.
std::string Variable(std::string_view suffix);

}  // namespace stepscope::observer
