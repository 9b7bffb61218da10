#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "monitor/collect/name_table.h"
#include "monitor/snapshot/snapshot.h"

namespace stepscope::collect {

// What a graph contains. The hashes depend on neither the order of its nodes nor the process.
class GraphShape {
 public:
  void AddKernel(std::string_view name, const std::array<std::uint32_t, 3>& grid);
  void AddOther(std::string_view kind);

  std::uint64_t structure() const { return structure_; }
  std::uint64_t variant() const { return variant_; }
  // Whether it is a kernel, and its name, to the number of such nodes.
  const std::map<std::pair<bool, std::string>, std::uint32_t>& nodes() const { return nodes_; }

 private:
  void Add(bool is_kernel, std::string_view name, const std::array<std::uint32_t, 3>& grid);

  std::map<std::pair<bool, std::string>, std::uint32_t> nodes_;
  std::uint64_t structure_ = 0;
  std::uint64_t variant_ = 0;
};

// Replay time by structure. A graph's ids outlive it, because its records arrive after it is destroyed.
class GraphTable {
 public:
  static constexpr std::size_t kMaxStructures = 2048;
  static constexpr std::size_t kMaxVariants = 8192;
  static constexpr std::size_t kMaxContents = 65536;
  static constexpr std::size_t kMaxIds = 65536;

  // An id of 0 is not known.
  void Describe(std::uint32_t graph_id, std::uint32_t executable_id, const GraphShape& shape);
  void AddReplay(std::uint32_t id, std::int64_t duration_ns);
  void CopyTo(snapshot::Figures& figures) const;

 private:
  struct Place {
    std::uint32_t graph = 0;
    std::optional<std::uint32_t> variant;
    bool operator==(const Place&) const = default;
  };
  using Places = std::map<std::uint32_t, Place>;

  std::uint32_t Row(const std::string& name);
  std::uint32_t VariantRow(snapshot::Graph& graph, const std::string& name);
  std::optional<Place> Find(std::uint32_t id);

  std::vector<snapshot::Graph> graphs_;
  std::unordered_map<std::string, std::uint32_t> rows_;
  NameTable node_names_;
  std::size_t variants_ = 0;
  std::size_t contents_ = 0;
  Places by_graph_id_;
  Places by_executable_id_;
  const Places* used_by_records_ = nullptr;
};

}  // namespace stepscope::collect
