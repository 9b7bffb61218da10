#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "base/core/units.h"
#include "knowledge/catalog/catalog.h"

namespace stepscope::fusion {

struct Launch {
  std::uint32_t use = 0;  // Indexes Input::uses.
  Nanos duration = 0;
};

struct Input {
  std::vector<catalog::KernelFacts> uses;
  // Each run is what follows one another on one stream within one step.
  std::vector<std::vector<Launch>> runs;
  std::string engine;
  std::string vendor;  // "nvidia", "amd" or empty.
};

struct Row {
  std::string family;  // Its id; empty for a chain that no family knows.
  std::string title;
  bool fused = false;
  std::vector<std::uint32_t> uses;  // One occurrence's kernels in order, in the commonest form.
  std::vector<std::uint32_t> all_uses;
  std::int64_t occurrences = 0;
  Nanos total = 0;
  Nanos saving = 0;  // An upper bound; 0 where fused.
  std::string advice;
  // Whether the advice names a flag or code path of this engine on this vendor. Where it does not, the saving takes
  // new code.
  bool engine_provides = false;
};

// Split rows by saving, then fused rows by time. No launch is in two split rows, or in two fused rows.
// Linear in the number of launches.
std::vector<Row> FindFusions(const catalog::Catalog& catalog, const Input& input);

}  // namespace stepscope::fusion
