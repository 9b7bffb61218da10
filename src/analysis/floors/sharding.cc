#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "analysis/floors/agreement.h"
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

int WorldSize(const Evidence& evidence) { return std::max(evidence.ranks, evidence.identity.world_size.value_or(0)); }

// Which kinds of collective the trace has. An exchange sends tokens to the ranks of their experts, or back.
struct CollectiveUse {
  bool exchanges = false, others = false, others_in_layers = false;

  // Attention that is divided among ranks needs a collective of its own in each layer.
  bool shows_attention_dp() const { return exchanges && !others_in_layers; }
};

CollectiveUse FindCollectiveUse(const Evidence& evidence, std::int64_t layers) {
  static const Pattern kExchange("dispatch|combine|deep_?ep", Pattern::Case::kIgnored);
  CollectiveUse use;
  for (const kernels::StageTables& stage : evidence.tables.stages) {
    for (const kernels::KernelRow& kernel : stage.kernels) {
      if (kernel.category != catalog::Category::kCommunication) continue;
      const bool is_exchange = kExchange.FoundIn(kernel.name);
      (is_exchange ? use.exchanges : use.others) = true;
      // The margin allows for a collective that is spread over several kernels.
      use.others_in_layers |= !is_exchange && 4 * kernel.launches >= layers * std::max<std::int64_t>(1, stage.steps);
    }
  }
  return use;
}

Sharding ShardingFromFlag(const llm::Config& config, const Evidence& evidence, const CollectiveUse& use) {
  Parallel given = evidence.parallel;
  const int ranks = WorldSize(evidence) / std::max(1, given.pipeline);
  if (given.data == 0 && ranks > 1 && use.shows_attention_dp())
    given.data = given.tensor > 0 && given.tensor < ranks ? ranks / given.tensor : ranks;
  const bool spans = evidence.engine == nullptr ? use.others : evidence.engine->trace.experts_span_replicas;
  Sharding sharding{ShardFromFlag(given, WorldSize(evidence), use.exchanges || spans)};
  llm::Shard& shard = sharding.shard;
  if (use.exchanges && !use.others) shard.dense = shard.attention;
  if (use.exchanges) shard.shared_experts = shard.attention;
  // Engines differ in how they divide the other parts when attention has groups.
  sharding.is_certain = shard.dense == shard.attention && (given.tensor > 0 || shard.attention == 1);
  sharding.text = fmt::format("attention is divided among {}{} (from --parallel{})",
                              FormatCount(std::llround(shard.attention), "rank"),
                              config.experts > 0 ? fmt::format(", and the experts among {}", shard.experts) : "",
                              given.data == evidence.parallel.data ? "" : " and the layers' collectives");
  return sharding;
}

// Returns a sentence that says why a server of `world` ranks cannot have this layout, or an empty string.
std::string ConflictWithRanks(const Parallel& given, int world) {
  if (world <= 1) return "";
  for (const int size : {given.tensor, given.data, given.expert}) {
    const int needed = std::max(1, size) * std::max(1, given.pipeline);
    // The ranks that a trace counts may be those of one replica.
    if (world % needed == 0 || (given.tensor * std::max(1, given.pipeline) == world)) continue;
    return fmt::format(
        "--parallel needs {} {} ranks, and the trace is of a server with {}. Give the server's own sizes.",
        needed > world ? "at least" : "a multiple of", needed, world);
  }
  return "";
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

Sharding ShardingFromTrace(const Evidence& evidence, int stages, const CollectiveUse& use) {
  if (evidence.tables.TimeOf(catalog::Category::kCommunication) == 0) return {};
  const int world = WorldSize(evidence);
  const double ranks = std::max(1, world / stages);
  if (use.shows_attention_dp()) {
    return {{.attention = 1, .dense = use.others ? ranks : 1, .experts = ranks, .batches = ranks, .shared_experts = 1},
            world > 1,
            !use.others,
            fmt::format("DP attention and EP {} (from the layers' collectives, which only exchange tokens)", ranks)};
  }
  const bool plain = ShowsPlainTensorParallelism(evidence);
  return {{ranks, ranks, ranks},
          world > 1,
          plain,
          plain ? fmt::format("TP {} (from the ranks and their all-reduces)", ranks)
                : fmt::format(
                      "assumed to be divided among {} ranks, since neither --parallel nor a server_args.json says how",
                      ranks)};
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
  if (const std::string exchange = settings.Setting("expert_exchange"); !exchange.empty() && exchange != "none")
    shard.shared_experts = 1;
  if (const int size = ParallelSize(settings, "dense_tp"); size > 0) shard.mlp = size;
  if (settings.Setting("dp_lm_head") == "true") shard.vocabulary = shard.attention;
  shard.context = std::max(1, ParallelSize(settings, "dcp"));
  return shard;
}

llm::Shard ShardFromFlag(const Parallel& parallel, int world, bool shares_experts) {
  const int ranks = std::max(1, world / std::max(1, parallel.pipeline));
  int data = std::max(1, parallel.data);
  const int tensor = parallel.tensor > 0 ? parallel.tensor : std::max(1, std::max(ranks, parallel.expert) / data);
  if (parallel.data == 0) data = std::max(1, parallel.expert / tensor);
  // SGLang counts attention's groups inside tp, and vLLM counts replicas of tp ranks each.
  const bool inside = data > 1 && tensor % data == 0 && (world > 1 ? tensor * data > ranks : parallel.expert == tensor);
  const double width = tensor, groups = data;
  if (inside) return {width / groups, width, width, groups};
  const double experts = parallel.expert > 0 ? std::max(parallel.expert, tensor)
                         : shares_experts    ? tensor * data
                                             : tensor;
  return {width, width, experts, experts / width};
}

Sharding FindSharding(const llm::Config& config, const Evidence& evidence) {
  const bool is_given = evidence.parallel.is_given() && !SettingsGiveLayout(evidence.settings, evidence.parallel);
  const int tensor = ParallelSize(evidence.settings, "tp");
  const int stages =
      std::max(1, evidence.parallel.pipeline > 0 ? evidence.parallel.pipeline : ParallelSize(evidence.settings, "pp"));
  const CollectiveUse use = FindCollectiveUse(evidence, std::ssize(config.layers) / stages);
  Sharding sharding = is_given     ? ShardingFromFlag(config, evidence, use)
                      : tensor > 0 ? ShardingFromSettings(evidence, tensor)
                                   : ShardingFromTrace(evidence, stages, use);
  sharding.conflict = ConflictWithRanks(evidence.parallel, evidence.identity.world_size.value_or(0));
  if (is_given) sharding.shard.context = std::max(1, ParallelSize(evidence.settings, "dcp"));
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
