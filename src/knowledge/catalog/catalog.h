#pragma once

#include <filesystem>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "knowledge/catalog/entries.h"

namespace stepscope::catalog {

struct OverlapQuery {
  KernelFacts kernel;
  std::vector<KernelFacts> neighbours;  // The few kernels that usually run just before and after it on its stream.
  std::vector<KernelFacts> concurrent;  // The kernels that run at the same time on other streams.
  bool overlaps_predecessor_on_stream = false;
  std::string_view engine;
};

// What is known about kernels, operators and GPUs, from resources/catalog/*.toml and the user's own files. The const
// methods are thread-safe, and the pointers that they return stay valid after a move.
class Catalog {
 public:
  // A user's entry overrides a built-in one, and a later file overrides an earlier one. Throws InputError, with the
  // file and line.
  static Catalog Load(const std::vector<std::filesystem::path>& user_files = {});

  Category Classify(const KernelFacts& facts) const { return Describe(facts).category; }
  const OverlapFamily* FindOverlapFamily(const OverlapQuery& query) const;
  // Returns null if the device is unknown or ambiguous.
  const Gpu* FindGpu(const DeviceFacts& device) const;
  // Gives every GPU this bandwidth. FindGpu() then finds one named kUnlistedGpu for an unknown device.
  void SetBandwidth(double tb_per_s);
  // Returns null if the operator is not in the catalogue.
  const Signature* FindSignature(std::string_view name) const;
  // `names` are the names of one collective, with the most informative first.
  std::optional<CollectiveType> FindCollectiveType(std::initializer_list<std::string_view> names) const;

  // This takes tens of microseconds, so call it once for each kernel and source, not for each launch.
  Kernel Describe(const KernelFacts& facts) const;
  // Like Describe(), but leaves the category for the caller to set.
  Kernel Identify(const KernelFacts& facts) const;
  // Returns whether the kernel has any of the tags. Each category is also a tag.
  bool HasTag(const Kernel& kernel, const TagChoice& tags) const;

  const Entries& entries() const { return entries_; }

 private:
  explicit Catalog(Entries entries) : entries_(std::move(entries)) {}

  Entries entries_;
  std::shared_ptr<const Gpu> unlisted_gpu_;
};

}  // namespace stepscope::catalog
