#include "diagnosis/server_diff/pairing.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <tuple>

#include "base/core/text.h"
#include "diagnosis/results/server_settings.h"

namespace stepscope::server_diff {
namespace {

using deployment::ServerRole;

// The Hugging Face cache keeps a model in models--OWNER--NAME/snapshots/REVISION.
std::string BareModelName(std::string_view path) {
  path = path.substr(0, path.find("/snapshots/"));
  while (path.ends_with('/')) path.remove_suffix(1);
  path = path.substr(path.rfind('/') + 1);
  return Lower(path.starts_with("models--") ? path.substr(path.rfind("--") + 2) : path);
}

// A decode worker's steps can be compared with those of a unified server.
ServerRole KindOfWork(const deployment::Server& server) {
  return server.role == ServerRole::kPrefill || server.role == ServerRole::kRouter ? *server.role : ServerRole::kDecode;
}

// A larger value is a better pair.
using Fit = std::tuple<bool, bool, bool, bool, std::int64_t>;

Fit FitOf(const servers::Analysis& before, const servers::Analysis& after) {
  const deployment::Server &a = before.evidence.server, &b = after.evidence.server;
  return {!before.decode.empty() && !after.decode.empty(), !HaveDifferentModels(a, b), a.role == b.role,
          a.name == b.name, -std::ssize(results::CompareLaunches(a.settings.values, b.settings.values))};
}

}  // namespace

std::vector<const servers::Analysis*> PairServers(const std::vector<servers::Analysis>& before,
                                                  const std::vector<servers::Analysis>& after) {
  struct Candidate {
    Fit fit;
    std::size_t before = 0, after = 0;
  };
  std::vector<Candidate> candidates;
  for (std::size_t j = 0; j < after.size(); ++j) {
    for (std::size_t i = 0; i < before.size(); ++i) {
      if (KindOfWork(before[i].evidence.server) == KindOfWork(after[j].evidence.server))
        candidates.push_back({FitOf(before[i], after[j]), i, j});
    }
  }
  std::ranges::sort(candidates, {}, [&](const Candidate& each) {
    return std::tie(after[each.after].evidence.server.name, before[each.before].evidence.server.name);
  });
  std::ranges::stable_sort(candidates, std::greater(), &Candidate::fit);

  std::vector<const servers::Analysis*> partners(after.size());
  std::vector<bool> taken(before.size());
  for (const bool may_share : {false, true}) {
    for (const Candidate& each : candidates) {
      if (partners[each.after] != nullptr || (taken[each.before] && !may_share)) continue;
      partners[each.after] = &before[each.before];
      taken[each.before] = true;
    }
  }
  return partners;
}

bool HaveDifferentModels(const deployment::Server& a, const deployment::Server& b) {
  return !a.model.empty() && !b.model.empty() && BareModelName(a.model) != BareModelName(b.model);
}

}  // namespace stepscope::server_diff
