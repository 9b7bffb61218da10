#include "diagnosis/deployment/main_settings.h"

#include "knowledge/engines/startup_traits.h"

namespace stepscope::deployment {

std::vector<std::pair<std::string, std::string>> MainSettings(const Server& server) {
  std::vector<std::pair<std::string, std::string>> shown;
  if (server.engine == nullptr) return shown;
  for (const Pattern& pattern : server.engine->startup.main_settings) {
    for (const auto& [key, value] : server.settings.values) {
      if (value != "null" && !value.empty() && pattern.FoundIn(key + '=' + value)) shown.emplace_back(key, value);
    }
  }
  return shown;
}

}  // namespace stepscope::deployment
