#include <fmt/core.h>

#include <algorithm>

#include "analysis/floors/evidence.h"

namespace stepscope::floors {
namespace {

struct LayerCounts {
  std::int64_t all = 0, attention = 0, linear = 0, experts = 0;
};

LayerCounts CountLayers(const llm::Config& config, const llm::Shard& shard) {
  LayerCounts counts;
  for (const llm::Layer& layer : LayersOf(config, shard)) {
    ++counts.all;
    if (layer.mixer != llm::Mixer::kNone) ++(IsLinear(layer.mixer) ? counts.linear : counts.attention);
    if (layer.feed_forward == llm::FeedForward::kExperts) ++counts.experts;
  }
  return counts;
}

LayerCounts CountLayers(const layers::StageLayers& stage) {
  using enum catalog::Category;
  LayerCounts counts{std::ssize(stage.layers)};
  for (const layers::Kind& kind : stage.kinds) {
    const auto runs = [&](catalog::Category category) {
      return std::ranges::count(kind.kernels, category, &layers::Kernel::category) > 0;
    };
    if (runs(kLinearAttention) || runs(kAttention))
      (runs(kLinearAttention) ? counts.linear : counts.attention) += std::ssize(kind.layers);
    if (runs(kMoe)) counts.experts += std::ssize(kind.layers);
  }
  return counts;
}

std::string MismatchOfLayers(const llm::Config& config, const llm::Shard& shard, const layers::Result& layers) {
  const auto stage =
      std::ranges::find_if(layers.stages, [&](const auto& each) { return std::ssize(each.layers) == layers.count; });
  // If the layers come with a reason, their count may be too low.
  if (stage == layers.stages.end() || !layers.reason.empty()) return "";
  const LayerCounts wanted = CountLayers(config, shard), found = CountLayers(*stage);
  // Layers that were found from the sequence of kernels are counted by their attention or linear-attention blocks.
  if (found.all != wanted.all && found.all != wanted.attention + wanted.linear)
    return fmt::format("it has {}, and the trace has {}", FormatCount(wanted.all, "layer"), found.all);
  const auto differ = [](const char* kind, std::int64_t in_config, std::int64_t in_trace) {
    return fmt::format("it has {} with {}, and the trace has {}", FormatCount(in_config, "layer"), kind, in_trace);
  };
  if (found.experts != wanted.experts) return differ("experts", wanted.experts, found.experts);
  const bool all_recognised = found.attention + found.linear == wanted.attention + wanted.linear;
  return all_recognised && found.linear != wanted.linear ? differ("linear attention", wanted.linear, found.linear) : "";
}

std::string MismatchOfShapes(const llm::Config& config, const roofline::Result& roofline) {
  std::int64_t gemms = 0;
  for (const roofline::Entry& entry : roofline.entries) {
    if (!entry.k || !entry.n || entry.batch > 1) continue;
    ++gemms;
    // Two 4-bit weights may be recorded as one element.
    for (const std::int64_t side : {*entry.k, 2 * *entry.k, *entry.n}) {
      if (static_cast<double>(side) == config.hidden) return "";
    }
  }
  return gemms > 0 ? fmt::format("its hidden size is {}, which no recorded GEMM has", config.hidden) : "";
}

}  // namespace

std::string FindMismatch(const llm::Config& config, const llm::Shard& shard, const Evidence& evidence) {
  const std::string mismatch = MismatchOfLayers(config, shard, evidence.layers);
  return mismatch.empty() ? MismatchOfShapes(config, evidence.roofline) : mismatch;
}

}  // namespace stepscope::floors
