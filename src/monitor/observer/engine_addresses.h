#pragma once

#include <string>
#include <vector>

#include "knowledge/engines/engine.h"
#include "monitor/observer/options.h"
#include "serving/server/launch_command.h"

namespace stepscope::observer {

// The addresses at which the engine that a command starts can be observed. An unknown one is empty or 0.
struct EngineAddresses {
  std::string name;  // This is empty if the command is not a known engine.
  const engines::Engine* engine = &engines::UnknownEngine();
  int port = 0;
  int other_port = 0;       // Some versions of the engine use this port if the command names none.
  std::string server_url;   // The base of its routes, or else the server of its metrics.
  std::string metrics_url;  // Nothing is scraped if this is empty.
  std::string no_metrics_reason;
  std::string api_key;  // This is set if the metrics need a key.
  std::vector<std::string> health_urls;
  std::string unix_socket;             // The URLs are reached through this if the engine listens on no port.
  std::vector<std::string> file_keys;  // The keys in the file of API keys that the command names.
};

EngineAddresses FindAddresses(const server::LaunchCommand& line, const RunOptions& options);

}  // namespace stepscope::observer
