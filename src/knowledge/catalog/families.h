#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "knowledge/catalog/provider.h"

namespace stepscope::catalog {

// Names of roles, any one of which will do.
using RoleChoice = std::vector<std::string>;

// `least` to `most` launches in a row that play one of the roles.
struct Step {
  RoleChoice roles;
  int least = 1;
  int most = 1;
};

// One way in which a family's work appears as separate kernels.
struct SplitForm {
  std::vector<Step> steps;
  // What must run just before and just after it. These confirm the chain and are no part of it.
  RoleChoice after;
  RoleChoice before;
};

struct FusionFamily {
  std::string id;
  std::string title;
  std::vector<SplitForm> split;
  std::vector<std::string> engines;  // Those in whose traces the split forms are looked for; empty for all.
  RoleChoice fused;
  bool merges_gemms = false;  // The fused form runs several small GEMMs as one, so their time can be saved too.
  bool absorbs_all = false;   // Its matrix work takes in all the other kernels, however long they are.
  std::vector<Provider> providers;
};

// The setting that is on where the family's fused form runs.
inline std::string FusionSetting(const std::string& family) { return family + "_fusion"; }

// One sign that a kernel belongs to an overlap family. All that is set must hold.
struct OverlapSign {
  RoleChoice kernel;
  std::vector<RoleChoice> near;    // Each is found among the neighbours or the concurrent kernels.
  std::vector<RoleChoice> beside;  // Each is found among the concurrent kernels.
  bool overlaps_predecessor = false;
};

struct OverlapFamily {
  std::string id;
  std::string title;
  std::vector<Provider> providers;
  std::vector<OverlapSign> signs;
  std::vector<std::string> engines;  // Empty for any engine.
};

template <typename Family>
bool AppliesTo(const Family& family, std::string_view engine) {
  return family.engines.empty() ||
         std::find(family.engines.begin(), family.engines.end(), engine) != family.engines.end();
}

}  // namespace stepscope::catalog
