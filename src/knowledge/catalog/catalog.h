#pragma once

#include <filesystem>
#include <initializer_list>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "knowledge/catalog/category.h"
#include "knowledge/catalog/entries.h"
#include "knowledge/catalog/kernel.h"

namespace stepscope::catalog {

struct OverlapQuery {
  KernelFacts kernel;
  std::vector<KernelFacts> neighbours;  // The few kernels that usually run just before and after it on its stream.
  std::vector<KernelFacts> concurrent;  // Those that run beside it on other streams.
  bool overlaps_predecessor_on_stream = false;
  std::string_view engine;
};

// What is known about kernels, operators and GPUs: resources/catalog/*.toml and the user's own files. The const methods
// are thread-safe, and what they point to survives a move.
class Catalog {
 public:
  // Users' entries win over ours, and a later file over an earlier one. Throws InputError, naming file and line.
  static Catalog Load(const std::vector<std::filesystem::path>& user_files = {});

  Category Classify(const KernelFacts& facts) const { return Describe(facts).category; }
  const OverlapFamily* FindOverlapFamily(const OverlapQuery& query) const;
  // Null where the device is unknown or ambiguous.
  const Gpu* FindGpu(const DeviceFacts& device) const { return RecogniseGpu(entries_.gpus, device); }
  // Null for an operator whose arguments cannot be read.
  const Signature* FindSignature(std::string_view name) const;
  // `names` are those that one collective goes by, the most telling first.
  std::optional<CollectiveType> FindCollectiveType(std::initializer_list<std::string_view> names) const;

  // Tens of microseconds: call it once for each use of a kernel, not for each launch.
  Kernel Describe(const KernelFacts& facts) const;
  // The same without the category rules, for a caller that knows the category and sets it.
  Kernel Identify(const KernelFacts& facts) const;
  // Whether it plays one of the roles. Each category is a role too.
  bool Plays(const Kernel& kernel, const RoleChoice& roles) const;

  const Entries& entries() const { return entries_; }

 private:
  explicit Catalog(Entries entries) : entries_(std::move(entries)) {}

  Entries entries_;
};

}  // namespace stepscope::catalog
