#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "catalog/families.h"
#include "catalog/gpu.h"
#include "catalog/matcher.h"

namespace stepscope::catalog {

// Corrects a misleading name before anything else is matched.
struct Alias {
  Matcher matcher;
  std::string identity;
};

struct CategoryRule {
  Matcher matcher;
  Category category = Category::kOther;
};

// All that catalogue files say. In each list, an earlier entry wins.
struct Entries {
  std::vector<Alias> aliases;
  std::vector<CategoryRule> rules;
  std::map<std::string, Role, std::less<>> roles;
  std::vector<FusionFamily> fusions;
  std::vector<OverlapFamily> overlaps;
  std::vector<GpuEntry> gpus;
};

struct CatalogFile {
  std::string path;
  std::string_view text;
  // Its patterns are compiled at once, so that a mistake is reported with its line.
  bool from_user = false;
};

// Earlier files win. Throws InputError, naming the file and the line.
Entries ReadEntries(const std::vector<CatalogFile>& files);

}  // namespace stepscope::catalog
