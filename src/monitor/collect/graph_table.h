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

// Describes what a CUDA graph contains. The structure is a hash of its nodes' names, and the variant also covers the
// kernels' grids. Neither depends on the order of the nodes or on the process.
class GraphShape {
 public:
  void AddKernel(std::string_view name, const std::array<std::uint32_t, 3>& grid);
  void AddOther(std::string_view kind);

  std::uint64_t structure() const { return structure_; }
  std::uint64_t variant() const { return variant_; }
  // Counts the nodes by whether they are kernels and by name.
  const std::map<std::pair<bool, std::string>, std::uint32_t>& nodes() const { return nodes_; }

 private:
  void Add(bool is_kernel, std::string_view name, const std::array<std::uint32_t, 3>& grid);

  std::map<std::pair<bool, std::string>, std::uint32_t> nodes_;
  std::uint64_t structure_ = 0;
  std::uint64_t variant_ = 0;
};

// Sums the time of graph replays by structure. A graph's ids are kept after the graph is destroyed, because its last
// records arrive later.
class GraphTable {
 public:
  static constexpr std::size_t kMaxStructures = 2048;
  static constexpr std::size_t kMaxVariants = 8192;
  static constexpr std::size_t kMaxContents = 65536;
  static constexpr std::size_t kMaxIds = 65536;

  // An id of 0 means that the id is not known.
  void Describe(std::uint32_t graph_id, std::uint32_t executable_id, const GraphShape& shape);
  void AddReplay(std::uint32_t id, std::int64_t duration_ns);
  void CopyTo(snapshot::Figures& figures) const;

 private:
  struct RowIndex {
    std::uint32_t graph = 0;
    std::optional<std::uint32_t> variant;
    bool operator==(const RowIndex&) const = default;
  };
  using RowIndexes = std::map<std::uint32_t, RowIndex>;

  std::uint32_t FindOrAddRow(const std::string& name);
  std::uint32_t FindOrAddVariant(snapshot::Graph& graph, const std::string& name);
  std::optional<RowIndex> Find(std::uint32_t id);

  std::vector<snapshot::Graph> graphs_;
  std::unordered_map<std::string, std::uint32_t> rows_;
  NameTable node_names_;
  std::size_t variants_ = 0;
  std::size_t contents_ = 0;
  RowIndexes by_graph_id_;
  RowIndexes by_executable_id_;
  const RowIndexes* used_by_records_ = nullptr;
};

}  // namespace stepscope::collect
