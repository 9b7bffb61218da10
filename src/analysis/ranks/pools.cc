#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <map>

#include "analysis/ranks/matched_groups.h"
#include "base/core/pattern.h"

namespace stepscope::ranks {
namespace {

// What the coordinates of one recording's traces say about its parallelism.
struct Layout {
  bool replicas = false;  // Tensor ranks repeat for each data rank, which they do not with data-parallel attention.
  bool several_data = false;
  bool several_tensor = false;
};

std::map<int, Layout> LayoutsOf(const Traces& traces) {
  std::map<int, Layout> layouts;
  std::map<int, int> first_data;
  std::map<std::tuple<int, int, int>, int> data_at;
  for (const auto& [id, digest] : traces) {
    const engines::Coordinates& at = id.coordinates;
    const int data = at.data.value_or(0);
    const std::tuple place(id.recording, at.pipeline.value_or(0), at.tensor.value_or(0));
    Layout& layout = layouts[id.recording];
    layout.replicas |= data_at.emplace(place, data).first->second != data;
    layout.several_data |= first_data.emplace(id.recording, data).first->second != data;
    layout.several_tensor |= at.tensor.value_or(0) > 0;
  }
  return layouts;
}

// Every engine gives a tensor group consecutive ranks.
bool IsConsecutiveAround(const std::vector<int>& ranks, int rank) {
  const auto apart = [](std::int64_t a, std::int64_t b) { return b != a + 1; };
  return ranks.size() > 1 && ranks.front() <= rank && rank <= ranks.back() &&
         std::adjacent_find(ranks.begin(), ranks.end(), apart) == ranks.end();
}

std::vector<int> TensorGroup(const Digest& digest, int rank) {
  static const Pattern kTensor("(?i)^(tp|tensor)($|[^a-z])");
  for (const model::ProcessGroup& group : digest.groups) {
    if (kTensor.FoundIn(group.description) && std::ranges::count(group.ranks, rank) > 0) return group.ranks;
  }
  std::vector<int> smallest;
  const auto consider = [&](const std::vector<int>& ranks) {
    if (IsConsecutiveAround(ranks, rank) && (smallest.empty() || ranks.size() < smallest.size())) smallest = ranks;
  };
  for (const Digest::Kind& kind : digest.kinds) {
    if (kind.type == CollectiveType::kAllReduce || kind.type == CollectiveType::kOther) consider(kind.ranks);
  }
  // If a collective spans the whole world it may be a mere barrier, so the process groups are consulted too.
  const auto wider = [&](const model::ProcessGroup& group) { return group.ranks.size() > smallest.size(); };
  if (!smallest.empty() && std::any_of(digest.groups.begin(), digest.groups.end(), wider)) return smallest;
  for (const model::ProcessGroup& group : digest.groups) consider(group.ranks);
  return smallest;
}

struct Placement {
  std::string key;
  const char* basis = "";
  bool certain = false;
};

Placement PlaceKind(const runs::Identity& id, const Layout& layout, const Digest::Kind& kind,
                    const std::vector<int>& tensor_group) {
  if (!kind.ranks.empty()) return {fmt::format("ranks {}", fmt::join(kind.ranks, ",")), "collective arguments", true};
  if (!kind.group.empty()) return {"group " + kind.group, "collective arguments", true};

  const engines::Coordinates& at = id.coordinates;
  const int stage = at.pipeline.value_or(0);
  // Experts are spread over tensor and data ranks alike.
  if (kind.type == CollectiveType::kExchange) return {fmt::format("exchange {}", stage), "timing"};
  if (at.tensor && (kind.type == CollectiveType::kAllReduce || layout.several_tensor)) {
    // Under data-parallel attention, one kernel serves both the attention's group and the whole stage.
    if (layout.several_data && !layout.replicas) return {fmt::format("stage {} {}", stage, kind.signature), "timing"};
    return {fmt::format("tensor {} {}", stage, at.data.value_or(0)), "file names", true};
  }
  const bool whole_world = std::ssize(tensor_group) == id.world_size.value_or(0);
  if (tensor_group.empty() || whole_world) return {fmt::format("stage {}", stage), "timing"};
  return {fmt::format("tensor {}", fmt::join(tensor_group, ",")), "process groups", true};
}

std::size_t CollectivesIn(const Pool& pool) {
  const auto count = [](const Pool::Member& member) { return member.collectives.size(); };
  return count(*std::ranges::max_element(pool.members, {}, count));
}

}  // namespace

std::vector<Pool> FindPools(const Traces& traces) {
  const std::map<int, Layout> layouts = LayoutsOf(traces);
  std::map<std::string, Pool> by_key;
  for (std::size_t trace = 0; trace < traces.size(); ++trace) {
    const auto& [id, digest] = traces[trace];
    const Layout& layout = layouts.at(id.recording);
    // Replicas that each count their ranks from 0 never communicate, even if their groups have the same names.
    const std::int64_t world = digest->own_rank  ? std::int64_t{id.rank} - *digest->own_rank
                               : layout.replicas ? id.coordinates.data.value_or(0)
                                                 : 0;
    const std::vector<int> tensor_group = TensorGroup(*digest, digest->own_rank.value_or(id.rank));
    std::vector<Pool*> pool_of_kind;
    for (const Digest::Kind& kind : digest->kinds) {
      Pool*& pool = pool_of_kind.emplace_back();
      if (kind.type == CollectiveType::kOneWay) continue;
      const Placement place = PlaceKind(id, layout, kind, tensor_group);
      const std::string key = fmt::format("{} {} {}", id.recording, world, place.key);
      // The data ranks of one world share their experts.
      const bool spans_replicas = layout.several_data && kind.type != CollectiveType::kExchange;
      pool = &by_key.try_emplace(key, Pool{place.basis, place.certain, spans_replicas}).first->second;
      if (pool->members.empty() || pool->members.back().trace != trace) pool->members.push_back({trace});
    }
    for (Row row = 0; row < digest->collectives.size(); ++row) {
      if (Pool* pool = pool_of_kind[digest->collectives[row].kind]) pool->members.back().collectives.push_back(row);
    }
  }
  std::vector<Pool> pools;
  for (auto& [key, pool] : by_key) {
    if (pool.members.size() > 1) pools.push_back(std::move(pool));
  }
  std::ranges::stable_sort(pools, std::greater(), CollectivesIn);
  return pools;
}

}  // namespace stepscope::ranks
