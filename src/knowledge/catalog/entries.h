#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "base/core/pattern.h"
#include "knowledge/catalog/families.h"
#include "knowledge/catalog/gpu.h"
#include "knowledge/catalog/matcher.h"
#include "knowledge/catalog/operators.h"

namespace stepscope {
struct TomlFile;
}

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

enum class CollectiveType : std::uint8_t {
  kAllReduce,
  kExchange,  // All-to-all, and the dispatch and combine of experts.
  kOther,     // All-gather, reduce-scatter, or a collective whose name does not show its type.
  kOneWay,    // Send, receive or broadcast, where one side can finish without the other.
};
constexpr auto NamesOf(CollectiveType) {
  using enum CollectiveType;
  return std::to_array<Named<CollectiveType>>(
      {{kAllReduce, "all_reduce"}, {kExchange, "exchange"}, {kOther, "other"}, {kOneWay, "one_way"}});
}

struct CollectiveRule {
  Pattern name;
  CollectiveType type = CollectiveType::kOther;
  bool from_user = false;
};

// The contents of all catalogue files. In each list, an earlier entry takes precedence.
struct Entries {
  std::vector<Alias> aliases;
  std::vector<CategoryRule> rules;
  std::map<std::string, Tag, std::less<>> tags;
  std::vector<FusionFamily> fusions;
  std::vector<OverlapFamily> overlaps;
  std::vector<GpuEntry> gpus;
  std::map<std::string, Signature, std::less<>> operators;
  std::vector<CollectiveRule> collectives;
};

// Earlier files take precedence. Throws InputError, with the file and line.
Entries ReadEntries(const std::vector<TomlFile>& files);

}  // namespace stepscope::catalog
