#include <fmt/core.h>

#include <algorithm>

#include "analysis/floors/evidence.h"
#include "base/core/numbers.h"
#include "base/core/text.h"
#include "knowledge/engines/trace_traits.h"

namespace stepscope::floors {
namespace {

using llm::Role;

// With plain tensor parallelism, one collective follows attention's output projection and one ends the layer.
bool ReducesTwice(const layers::Kind& kind) {
  std::vector<Role> order;
  for (const layers::Kernel& kernel : kind.kernels) {
    if (kernel.role == Role::kCommunication && Contains(Lower(kernel.name), "gather")) return false;
    if (kernel.role == Role::kCommunication || IsModelWork(kernel.role)) order.push_back(kernel.role);
  }
  const auto output = std::find(order.rbegin(), order.rend(), Role::kAttentionOutput);
  return std::ranges::count(order, Role::kCommunication) == 2 && output != order.rend() && output != order.rbegin() &&
         *(output - 1) == Role::kCommunication;
}

bool ShowsPlainTensorParallelism(const Evidence& evidence) {
  return !evidence.identity.coordinates.data.value_or(0) && !evidence.layers.stages.empty() &&
         std::ranges::all_of(evidence.layers.stages.back().kinds, ReducesTwice);
}

Sharding ShardingFromSettings(const Evidence& evidence, double tensor) {
  Sharding sharding{ShardFromSettings(evidence.settings, evidence.engine)};
  // An options file may have turned on data-parallel attention without the settings showing it.
  const bool dp_not_stated = sharding.shard.batches == 1 && evidence.settings.Setting("dp").empty() && tensor > 1;
  sharding.is_certain = !dp_not_stated || ShowsPlainTensorParallelism(evidence);
  if (sharding.shard.experts > 1) {
    sharding.text =
        fmt::format("TP {}{} (from {})", tensor,
                    sharding.shard.batches > 1 ? fmt::format(", DP attention {}", sharding.shard.batches) : "",
                    evidence.settings_file);
  }
  return sharding;
}

Sharding ShardingFromTrace(const Evidence& evidence, int stages) {
  if (evidence.tables.TimeOf(catalog::Category::kCommunication) == 0) return {};
  const int world = std::max(evidence.ranks, evidence.identity.world_size.value_or(0));
  const double ranks = std::max(1, world / stages);
  const bool plain = ShowsPlainTensorParallelism(evidence);
  return {{ranks, ranks, ranks},
          world > 1,
          plain,
          plain ? fmt::format("TP {} (from the ranks and their all-reduces)", ranks)
                : fmt::format("assumed to be divided among {} ranks, since no server_args.json says how", ranks)};
}

}  // namespace

int ParallelSize(const deployment::ServerSettings& settings, std::string_view name) {
  return std::clamp(ParseNumber<int>(settings.Setting(name)).value_or(0), 0, model::kMaxRanks);
}

llm::Shard ShardFromSettings(const deployment::ServerSettings& settings, const engines::Engine* engine) {
  const double tensor = ParallelSize(settings, "tp"), data = std::max(1, ParallelSize(settings, "dp"));
  double groups = std::max(1, ParallelSize(settings, "attention_dp"));
  if (groups == 1 && settings.Setting("dp_inside_tp") == "true") groups = data;
  llm::Shard shard{std::max(1.0, tensor / groups), tensor, tensor, groups};
  if (engine != nullptr && engine->trace.experts_span_replicas) {
    shard.experts *= data;
    shard.batches *= data;
  }
  return shard;
}

Sharding FindSharding(const llm::Config& config, const Evidence& evidence) {
  const int tensor = ParallelSize(evidence.settings, "tp"), stages = std::max(1, ParallelSize(evidence.settings, "pp"));
  Sharding sharding = tensor > 0 ? ShardingFromSettings(evidence, tensor) : ShardingFromTrace(evidence, stages);
  const engines::Coordinates& at = evidence.identity.coordinates;
  const std::size_t all = config.layers.size();
  const auto found = static_cast<std::size_t>(evidence.layers.count.value_or(0));
  if ((stages == 1 && at.pipeline.value_or(0) == 0) || found >= all) return sharding;

  // Engines differ in which pipeline stages get the leftover layers, so the count in the trace is used.
  llm::Shard& shard = sharding.shard;
  const int stage = at.pipeline.value_or(evidence.identity.rank / static_cast<int>(shard.dense) % stages);
  shard.layers = found > 0 ? found : all / stages;
  shard.head = std::ranges::any_of(evidence.tables.stages, [](auto& each) { return each.roles[Role::kLmHead] > 0; });
  shard.first_layer = shard.head ? all - shard.layers : std::min(all - shard.layers, stage * shard.layers);
  sharding.text += fmt::format("{}{} of the {} layers", sharding.text.empty() ? "" : "; ", shard.layers, all);
  return sharding;
}

}  // namespace stepscope::floors
