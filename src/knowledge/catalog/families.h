#pragma once

#include <algorithm>
#include <string>
#include <string_view>
#include <vector>

#include "knowledge/catalog/provider.h"

namespace stepscope::catalog {

// Names of tags. A kernel matches if it has any one of them.
using TagChoice = std::vector<std::string>;

// One element of a sequence, which matches a run of consecutive launches.
struct SequenceStep {
  TagChoice tags;
  int min_count = 1;
  int max_count = 1;
};

// One way in which a family's work appears as separate kernels.
struct SplitForm {
  std::vector<SequenceStep> steps;
  // What must run just before and just after the chain. These kernels confirm the match, but are not part of it.
  TagChoice after;
  TagChoice before;
};

// Work that can run either as a chain of separate kernels or as one fused kernel.
struct FusionFamily {
  std::string id;
  std::string title;
  std::vector<SplitForm> split;
  std::vector<std::string> engines;  // The split forms apply only to these engines. Empty means all.
  TagChoice fused;
  bool merges_gemms = false;  // The fused form runs several small GEMMs as one, so their time can be saved too.
  bool absorbs_all = false;   // Its matrix work absorbs all the other kernels, however long they are.
  std::vector<Provider> providers;
};

// Returns the name of the setting that is on if the family's fused form runs.
inline std::string FusionSetting(const std::string& family) { return family + "_fusion"; }

// One sign that a kernel belongs to an overlap family. Every condition that is set must hold.
struct OverlapSign {
  TagChoice kernel;
  std::vector<TagChoice> near;    // Each is found among the neighbours or the concurrent kernels.
  std::vector<TagChoice> beside;  // Each is found among the concurrent kernels.
  bool overlaps_predecessor = false;
};

// Work that can run at the same time as other work.
struct OverlapFamily {
  std::string id;
  std::string title;
  std::vector<Provider> providers;
  std::vector<OverlapSign> signs;
  std::vector<std::string> engines;  // Empty for any engine.
};

template <typename Family>
bool AppliesTo(const Family& family, std::string_view engine) {
  return family.engines.empty() || std::ranges::count(family.engines, engine) > 0;
}

}  // namespace stepscope::catalog
