#include "knowledge/catalog/catalog.h"

#include <algorithm>
#include <deque>

#include "base/core/files.h"
#include "base/core/resources.h"
#include "knowledge/catalog/kernel_name.h"

namespace stepscope::catalog {
namespace {

// Kernels that are described only if a sign asks about them.
class LazyKernels {
 public:
  LazyKernels(const Catalog& catalog, const std::vector<KernelFacts>& facts) : catalog_(catalog), facts_(facts) {}

  bool Has(const RoleChoice& roles) {
    while (kernels_.size() < facts_.size()) kernels_.push_back(catalog_.Describe(facts_[kernels_.size()]));
    return std::any_of(kernels_.begin(), kernels_.end(),
                       [&](const Kernel& kernel) { return catalog_.Plays(kernel, roles); });
  }

 private:
  const Catalog& catalog_;
  const std::vector<KernelFacts>& facts_;
  std::vector<Kernel> kernels_;
};

}  // namespace

Catalog Catalog::Load(const std::vector<std::filesystem::path>& user_files) {
  std::deque<std::string> texts;
  std::vector<TomlFile> files;
  for (const std::filesystem::path& path : user_files) {
    files.insert(files.begin(), {.path = path.string(), .text = texts.emplace_back(ReadFile(path)), .from_user = true});
  }
  for (const Resource& resource : FindResources("catalog/", ".toml")) {
    files.push_back({.path = std::string(resource.path), .text = resource.content});
  }
  return Catalog(ReadEntries(files));
}

Kernel Catalog::Identify(const KernelFacts& facts) const {
  if (facts.is_transfer) return {.facts = facts, .identity = std::string(facts.name), .category = Category::kMemory};
  KernelName name = ParseKernelName(facts.name);
  Kernel kernel = {.facts = facts, .identity = name.Identity(), .arguments = std::move(name.arguments)};
  for (const Alias& alias : entries_.aliases) {
    if (!alias.matcher.Matches(kernel)) continue;
    kernel.identity = alias.identity;
    break;
  }
  return kernel;
}

Kernel Catalog::Describe(const KernelFacts& facts) const {
  Kernel kernel = Identify(facts);
  if (facts.is_transfer) return kernel;
  for (const CategoryRule& rule : entries_.rules) {
    if (!rule.matcher.Matches(kernel)) continue;
    kernel.category = rule.category;
    break;
  }
  return kernel;
}

bool Catalog::Plays(const Kernel& kernel, const RoleChoice& roles) const {
  return std::any_of(roles.begin(), roles.end(), [&](const std::string& name) {
    const auto role = entries_.roles.find(name);
    return role != entries_.roles.end() && role->second.Matches(kernel);
  });
}

const Signature* Catalog::FindSignature(std::string_view name) const {
  const auto found = entries_.operators.find(name);
  return found == entries_.operators.end() ? nullptr : &found->second;
}

std::optional<CollectiveType> Catalog::FindCollectiveType(std::initializer_list<std::string_view> names) const {
  // A user's rule wins even where one of ours matches a more telling name.
  for (const bool from_user : {true, false}) {
    for (const std::string_view name : names) {
      for (const CollectiveRule& rule : entries_.collectives) {
        if (rule.from_user == from_user && rule.name.FoundIn(name)) return rule.type;
      }
    }
  }
  return std::nullopt;
}

const OverlapFamily* Catalog::FindOverlapFamily(const OverlapQuery& query) const {
  const Kernel kernel = Describe(query.kernel);
  LazyKernels neighbours(*this, query.neighbours);
  LazyKernels concurrent(*this, query.concurrent);
  const auto is_beside = [&](const RoleChoice& roles) { return concurrent.Has(roles); };
  const auto is_near = [&](const RoleChoice& roles) { return neighbours.Has(roles) || concurrent.Has(roles); };
  const auto shows = [&](const OverlapSign& sign) {
    return (!sign.overlaps_predecessor || query.overlaps_predecessor_on_stream) &&
           (sign.kernel.empty() || Plays(kernel, sign.kernel)) &&
           std::all_of(sign.near.begin(), sign.near.end(), is_near) &&
           std::all_of(sign.beside.begin(), sign.beside.end(), is_beside);
  };
  for (const OverlapFamily& family : entries_.overlaps) {
    if (AppliesTo(family, query.engine) && std::any_of(family.signs.begin(), family.signs.end(), shows)) return &family;
  }
  return nullptr;
}

}  // namespace stepscope::catalog
