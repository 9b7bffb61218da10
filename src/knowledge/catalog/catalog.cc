#include "knowledge/catalog/catalog.h"

#include <algorithm>
#include <deque>

#include "base/core/resources.h"
#include "base/core/toml_reader.h"
#include "base/io/byte_source.h"
#include "knowledge/catalog/kernel_name.h"

namespace stepscope::catalog {

Catalog Catalog::Load(const std::vector<std::filesystem::path>& user_files) {
  std::deque<std::string> texts;
  std::vector<TomlFile> files;
  for (const std::filesystem::path& path : user_files) {
    files.insert(files.begin(),
                 {.path = path.string(), .text = texts.emplace_back(io::ReadTextFile(path)), .from_user = true});
  }
  for (const Resource& resource : FindResources("catalog/", ".toml")) {
    files.push_back({.path = std::string(resource.path), .text = resource.content});
  }
  return Catalog(ReadEntries(files));
}

const Gpu* Catalog::FindGpu(const DeviceFacts& device) const {
  const Gpu* gpu = RecogniseGpu(entries_.gpus, device);
  return gpu != nullptr ? gpu : unlisted_gpu_.get();
}

void Catalog::SetBandwidth(double tb_per_s) {
  const std::string source = "the bandwidth is from --bandwidth";
  for (GpuEntry& entry : entries_.gpus) {
    entry.gpu.memory_tb_per_s = tb_per_s;
    entry.gpu.source += "; " + source;
  }
  unlisted_gpu_ = std::make_shared<const Gpu>(Gpu{kUnlistedGpu, source, tb_per_s});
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

bool Catalog::HasTag(const Kernel& kernel, const TagChoice& tags) const {
  return std::any_of(tags.begin(), tags.end(), [&](const std::string& name) {
    const auto tag = entries_.tags.find(name);
    return tag != entries_.tags.end() && tag->second.Matches(kernel);
  });
}

const Signature* Catalog::FindSignature(std::string_view name) const {
  const auto found = entries_.operators.find(name);
  return found == entries_.operators.end() ? nullptr : &found->second;
}

std::optional<CollectiveType> Catalog::FindCollectiveType(std::initializer_list<std::string_view> names) const {
  // A user's rule wins even if a built-in rule matches a more informative name.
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
  // Describing a kernel is slow, so the others are described only if a sign asks about them.
  std::vector<Kernel> neighbours, concurrent;
  const auto any_has = [&](std::vector<Kernel>& kernels, const std::vector<KernelFacts>& facts, const TagChoice& tags) {
    while (kernels.size() < facts.size()) kernels.push_back(Describe(facts[kernels.size()]));
    return std::ranges::any_of(kernels, [&](const Kernel& other) { return HasTag(other, tags); });
  };
  const auto is_beside = [&](const TagChoice& tags) { return any_has(concurrent, query.concurrent, tags); };
  const auto is_near = [&](const TagChoice& tags) {
    return any_has(neighbours, query.neighbours, tags) || is_beside(tags);
  };
  const auto shows = [&](const OverlapSign& sign) {
    return (!sign.overlaps_predecessor || query.overlaps_predecessor_on_stream) &&
           (sign.kernel.empty() || HasTag(kernel, sign.kernel)) && std::ranges::all_of(sign.near, is_near) &&
           std::ranges::all_of(sign.beside, is_beside);
  };
  for (const OverlapFamily& family : entries_.overlaps) {
    if (AppliesTo(family, query.engine) && std::any_of(family.signs.begin(), family.signs.end(), shows)) return &family;
  }
  return nullptr;
}

}  // namespace stepscope::catalog
