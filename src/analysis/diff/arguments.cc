#include "analysis/diff/arguments.h"

#include <algorithm>
#include <map>

#include "diagnosis/results/server_settings.h"

namespace stepscope::diff {

std::vector<ArgumentChange> CompareArguments(const runs::ServerArguments& before, const runs::ServerArguments& after) {
  std::map<std::string, Both<std::optional<std::string>>> values;
  for (const int side : {0, 1}) {
    for (const auto& [key, value] : (side == 0 ? before : after).values) values[key][side] = value;
  }
  std::vector<ArgumentChange> changes;
  for (const auto& [key, value] : values) {
    if (value.before.value_or("null") != value.after.value_or("null")) changes.push_back({key, value});
  }
  return changes;
}

bool AreOfOneSetup(const runs::ServerArguments& a, const runs::ServerArguments& b) {
  return std::ranges::all_of(CompareArguments(a, b),
                             [](const ArgumentChange& change) { return results::ChangesWithEachLaunch(change.key); });
}

}  // namespace stepscope::diff
