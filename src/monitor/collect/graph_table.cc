#include "monitor/collect/graph_table.h"

#include <algorithm>

namespace stepscope::collect {
namespace {

// This is SplitMix64's finaliser. Node hashes are summed, so their bits must be well spread.
std::uint64_t Mix(std::uint64_t value) {
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9U;
  value = (value ^ (value >> 27)) * 0x94d049bb133111ebU;
  return value ^ (value >> 31);
}

// This is FNV-1a. std::hash will not do, since it may differ between builds.
std::uint64_t HashName(std::string_view name) {
  std::uint64_t hash = 0xcbf29ce484222325U;
  for (const unsigned char byte : name) hash = (hash ^ byte) * 0x100000001b3U;
  return hash;
}

std::string Hex(std::uint64_t value) {
  std::string digits(16, '0');
  for (auto digit = digits.rbegin(); value != 0; value >>= 4) *digit++ = "0123456789abcdef"[value & 15];
  return digits;
}

}  // namespace

void GraphShape::AddKernel(std::string_view name, const std::array<std::uint32_t, 3>& grid) { Add(true, name, grid); }

void GraphShape::AddOther(std::string_view kind) { Add(false, kind, {}); }

void GraphShape::Add(bool is_kernel, std::string_view name, const std::array<std::uint32_t, 3>& grid) {
  ++nodes_[{is_kernel, std::string(name)}];
  std::uint64_t hash = Mix(HashName(name) + (is_kernel ? 1 : 0));
  structure_ += hash;
  for (const std::uint32_t size : grid) hash = Mix(hash + size);
  variant_ += hash;
}

std::uint32_t GraphTable::FindOrAddRow(const std::string& name) {
  if (const auto known = rows_.find(name); known != rows_.end()) return known->second;
  if (graphs_.size() >= kMaxStructures && name != snapshot::kOtherName)
    return FindOrAddRow(std::string(snapshot::kOtherName));
  graphs_.push_back({.total = {.name = name}});
  return rows_[name] = static_cast<std::uint32_t>(graphs_.size() - 1);
}

std::uint32_t GraphTable::FindOrAddVariant(snapshot::Graph& graph, const std::string& name) {
  const auto known = std::find_if(graph.variants.begin(), graph.variants.end(),
                                  [&](const snapshot::Total& variant) { return variant.name == name; });
  if (known != graph.variants.end()) return static_cast<std::uint32_t>(known - graph.variants.begin());
  if (variants_ >= kMaxVariants && name != snapshot::kOtherName) {
    return FindOrAddVariant(graph, std::string(snapshot::kOtherName));
  }
  graph.variants.push_back({.name = name});
  ++variants_;
  return static_cast<std::uint32_t>(graph.variants.size() - 1);
}

void GraphTable::Describe(std::uint32_t graph_id, std::uint32_t executable_id, const GraphShape& shape) {
  RowIndex place{.graph = FindOrAddRow(Hex(shape.structure()))};
  if (snapshot::Graph& graph = graphs_[place.graph]; graph.total.name != snapshot::kOtherName) {
    place.variant = FindOrAddVariant(graph, Hex(shape.variant()));
    if (graph.contents.empty() && contents_ + shape.nodes().size() <= kMaxContents) {
      for (const auto& [node, count] : shape.nodes()) {
        graph.contents.push_back({.name = node_names_.Intern(node.second), .count = count, .is_kernel = node.first});
      }
      contents_ += graph.contents.size();
    }
  }
  for (const auto& [places, id] : {std::pair{&by_graph_id_, graph_id}, std::pair{&by_executable_id_, executable_id}}) {
    if (id != 0) (*places)[id] = place;
    if (places->size() > kMaxIds) places->erase(places->begin());  // Ids rise, so this is the oldest.
  }
}

// A record carries either the graph's id or its executable's, depending on CUPTI's version, and the two kinds of id may
// coincide. The first id that only one kind has tells us which kind the records use.
std::optional<GraphTable::RowIndex> GraphTable::Find(std::uint32_t id) {
  const auto as_graph = by_graph_id_.find(id);
  const auto as_executable = by_executable_id_.find(id);
  const bool is_graph = as_graph != by_graph_id_.end();
  const bool is_executable = as_executable != by_executable_id_.end();
  if (!is_graph && !is_executable) return std::nullopt;
  if (is_graph != is_executable) {
    used_by_records_ = is_graph ? &by_graph_id_ : &by_executable_id_;
  } else if (as_graph->second == as_executable->second) {
    return as_graph->second;
  }
  if (used_by_records_ == nullptr) return std::nullopt;
  return used_by_records_->at(id);
}

void GraphTable::AddReplay(std::uint32_t id, std::int64_t duration_ns) {
  std::optional<RowIndex> place = Find(id);
  if (!place) place = RowIndex{.graph = FindOrAddRow("graph_" + std::to_string(id))};
  snapshot::Graph& graph = graphs_[place->graph];
  ++graph.total.count;
  graph.total.total_ns += duration_ns;
  if (place->variant) {
    ++graph.variants[*place->variant].count;
    graph.variants[*place->variant].total_ns += duration_ns;
  }
}

void GraphTable::CopyTo(snapshot::Figures& figures) const {
  figures.graphs = graphs_;
  figures.node_names.assign(node_names_.names().begin(), node_names_.names().end());
}

}  // namespace stepscope::collect
