#pragma once

#include <string>
#include <vector>

#include "knowledge/engines/engine.h"
#include "monitor/observer/options.h"

namespace stepscope::observer {

// Where to watch the engine that a command starts.
struct WatchPlan {
  std::string name;  // Empty where the command is no known engine.
  const engines::Engine* description = &engines::UnknownEngine();
  int port = 0;             // 0: not known.
  int other_port = 0;       // The line names no port, and some versions of the engine take this one.
  std::string server_url;   // Where its routes are, or else where its page is. Empty: neither is known.
  std::string metrics_url;  // Empty: nothing is scraped.
  std::string no_metrics_reason;
  std::string api_key;  // For the metrics page, where that needs it.
  std::vector<std::string> health_urls;
  std::string unix_socket;             // Where the URLs are reached, if the engine listens on no port.
  std::vector<std::string> file_keys;  // Those in the file of API keys that the line names.
};

WatchPlan PlanWatch(const std::vector<std::string>& words, const RunOptions& options);

}  // namespace stepscope::observer
