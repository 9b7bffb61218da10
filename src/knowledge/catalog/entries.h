#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/core/toml_reader.h"
#include "knowledge/catalog/collectives.h"
#include "knowledge/catalog/families.h"
#include "knowledge/catalog/gpu.h"
#include "knowledge/catalog/matcher.h"
#include "knowledge/catalog/operators.h"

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
  std::map<std::string, Signature, std::less<>> operators;
  std::vector<CollectiveRule> collectives;
};

// Earlier files win. Throws InputError, naming the file and the line.
Entries ReadEntries(const std::vector<TomlFile>& files);

}  // namespace stepscope::catalog
