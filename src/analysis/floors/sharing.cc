#include "analysis/floors/sharing.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/numbers.h"
#include "base/core/text.h"

namespace stepscope::floors {
namespace {

using llm::Role;

// 0 where the arguments do not say.
int SizeOf(const Evidence& evidence, std::string_view setting) {
  return std::clamp(ParseNumber<int>(evidence.arguments.Setting(setting)).value_or(0), 0, model::kMostRanks);
}

// Under plain tensor parallelism, one collective follows attention's output and one ends the layer.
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

Sharing ByArguments(const Evidence& evidence, double tensor) {
  const double data = std::max(1, SizeOf(evidence, "dp"));
  double groups = std::max(1, SizeOf(evidence, "attention_dp"));
  if (groups == 1 && evidence.arguments.Setting("dp_inside_tp") == "true") groups = data;
  Sharing sharing{{std::max(1.0, tensor / groups), tensor, tensor, groups}};
  if (evidence.engine != nullptr && evidence.engine->trace.experts_span_replicas) {
    sharing.shard.experts *= data;
    sharing.shard.batches *= data;
  }
  // Its arguments say nothing of data-parallel attention, which a file of options may have turned on.
  const bool silent = groups == 1 && evidence.arguments.Setting("dp").empty() && tensor > 1;
  sharing.is_sure = !silent || ShowsPlainTensorParallelism(evidence);
  if (sharing.shard.experts > 1) {
    sharing.text =
        fmt::format("TP {}{} (from server_args.json)", tensor,
                    sharing.shard.batches > 1 ? fmt::format(", DP attention {}", sharing.shard.batches) : "");
  }
  return sharing;
}

Sharing ByTrace(const Evidence& evidence, int stages) {
  if (evidence.tables.TimeOf(catalog::Category::kCommunication) == 0) return {};
  const int world = std::max(evidence.ranks, evidence.identity.world_size.value_or(0));
  const double ranks = std::max(1, world / stages);
  const bool plain = ShowsPlainTensorParallelism(evidence);
  return {{ranks, ranks, ranks},
          world > 1,
          plain,
          plain ? fmt::format("TP {} (from the ranks and their all-reduces)", ranks)
                : fmt::format("taken to be divided among {} ranks; server_args.json would say", ranks)};
}

}  // namespace

Sharing FindSharing(const llm::Config& config, const Evidence& evidence) {
  const int tensor = SizeOf(evidence, "tp"), stages = std::max(1, SizeOf(evidence, "pp"));
  Sharing sharing = tensor > 0 ? ByArguments(evidence, tensor) : ByTrace(evidence, stages);
  const engines::Coordinates& at = evidence.identity.coordinates;
  const std::size_t all = config.layers.size();
  const auto found = static_cast<std::size_t>(evidence.layers.count.value_or(0));
  if ((stages == 1 && at.pipeline.value_or(0) == 0) || found >= all) return sharing;

  // Engines differ in which stages get the odd layers, so the trace's count is taken.
  llm::Shard& shard = sharing.shard;
  const int stage = at.pipeline.value_or(evidence.identity.rank / static_cast<int>(shard.dense) % stages);
  shard.layers = found > 0 ? found : all / stages;
  shard.head = std::ranges::any_of(evidence.tables.stages, [](auto& each) { return each.roles[Role::kLmHead] > 0; });
  shard.first_layer = shard.head ? all - shard.layers : std::min(all - shard.layers, stage * shard.layers);
  sharing.text += fmt::format("{}{} of the {} layers", sharing.text.empty() ? "" : "; ", shard.layers, all);
  return sharing;
}

}  // namespace stepscope::floors
