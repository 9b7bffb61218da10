#include "trace/runs/run.h"

namespace stepscope::runs {

deployment::ServerSettings RunFacts::AllSettings() const {
  deployment::ServerSettings all;
  for (const Server& server : servers) {
    for (const auto& [key, value] : server.settings.values)
      all.values[servers.size() > 1 ? server.name + '.' + key : key] = value;
  }
  return all;
}

std::vector<int> RunFacts::MissingRanks() const {
  std::set<int> ranks;
  for (const Server& server : servers) ranks.insert(server.missing_ranks.begin(), server.missing_ranks.end());
  return {ranks.begin(), ranks.end()};
}

std::string RunFacts::MessagePrefix(std::size_t server) const {
  return servers.size() > 1 ? "Server " + servers[server].name + ": " : "";
}

}  // namespace stepscope::runs
