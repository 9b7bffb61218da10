#include <fmt/core.h>

#include <algorithm>

#include "base/core/text.h"
#include "report/sections/explain_sections.h"

namespace stepscope::sections {
namespace {

using layers::StageLayers;

// A kernel that adds less than this share of a slow layer's excess is not its only cause.
constexpr double kMainCauseShare = 0.5;

// Returns "0-2, 4-6", or "1, 3, ... 23" if the layers are evenly spaced.
std::string LayerList(const std::vector<int>& layers) {
  bool strided = layers.size() > 3 && layers[1] - layers[0] > 1;
  for (std::size_t i = 2; strided && i < layers.size(); ++i)
    strided = layers[i] - layers[i - 1] == layers[1] - layers[0];
  if (strided) return fmt::format("{}, {}, ... {}", layers[0], layers[1], layers.back());
  return JoinRuns(layers);
}

std::string SlowLayerCause(const layers::Outlier& outlier) {
  const layers::Kernel& kernel = outlier.kernel;
  const std::string which = kernel.label + (kernel.module.empty() ? "" : " in " + kernel.module);
  const std::string times =
      outlier.kernel_typical == 0
          ? fmt::format("{}; other layers do not run it", FormatDuration(kernel.time))
          : fmt::format("{} against {}", FormatDuration(kernel.time), FormatDuration(outlier.kernel_typical));
  return fmt::format("{}{}: {}", outlier.kernel_share < kMainCauseShare ? "Several kernels; most from " : "", which,
                     times);
}

// Returns the times of the kind's fastest and slowest layer.
std::pair<Nanos, Nanos> ExtremeTimes(const layers::Kind& kind, const StageLayers& stage) {
  const auto time = [&](int layer) { return stage.layers[layer].time; };
  const auto [fastest, slowest] = std::ranges::minmax(kind.layers, {}, time);
  return {time(fastest), time(slowest)};
}

const Columns<layers::Kernel> kLayerKernelColumns(
    "", {
            {"name", [](auto& r) { return r.name; }},
            {"label", "Kernel", kName, [](auto& r) { return r.label; }},
            {"category", "Category", kKeyed, [](auto& r) { return r.category; }},
            {"role", "Role", kWord, [](auto& r) { return RoleCell(r.role); }, kEverywhere | kUnlessEmpty},
            {"module", [](auto& r) { return OrNull(r.module); }},
            {"time_ns", "Time", kTime, [](auto& r) { return r.time; }},
            {"in_module", "Module", kName, [](auto& r) { return r.module; }, kShown | kUnlessEmpty},
        });

const Columns<layers::Kernel, layers::Kind> kKindKernelColumns(
    "layer_kernels",
    {
        {"order", "#", kCount, [](auto& r, auto& kind) { return &r - kind.kernels.data() + 1; }, kShown},
        {kLayerKernelColumns, [](auto& r) { return &r; }},
    });

const Columns<layers::Kind, StageLayers> kLayerKindColumns(
    "layer_kinds",
    {
        {"name", "Kind", kWord, [](auto& r) { return r.name; }},
        {"layers", [](auto& r) { return r.layers; }},
        {"layer_list", "Layers", kProse, [](auto& r) { return LayerList(r.layers); }, kShown},
        {"time_ns", "Median", kTime, [](auto& r) { return r.time; }},
        {"fastest_ns", "Fastest", kTime, [](auto& r, auto& stage) { return ExtremeTimes(r, stage).first; }, kShown},
        {"slowest_ns", "Slowest", kTime, [](auto& r, auto& stage) { return ExtremeTimes(r, stage).second; }, kShown},
        {"kernel_count", "Kernels", kCount, [](auto& r) { return r.kernels.size(); }, kShown},
        {"kernels", [](auto& r, auto&, auto reader) { return kKindKernelColumns.ToJson(r.kernels, r, reader); }},
    });

const Columns<layers::Outlier> kSlowKernelColumns("", {
                                                          {kLayerKernelColumns, [](auto& r) { return &r.kernel; }},
                                                          {"usual_ns", [](auto& r) { return r.kernel_typical; }},
                                                          {"share_of_excess", [](auto& r) { return r.kernel_share; }},
                                                      });

std::string SlowPasses(const layers::Outlier& outlier, const StageLayers& stage) {
  return fmt::format("{} of {}", outlier.slow_passes, stage.passes);
}

const Columns<layers::Outlier, StageLayers> kSlowLayerColumns(
    "slow_layers",
    {
        {"layer", "Slow layer", kCount, [](auto& r) { return r.layer; }},
        {"ratio", "Ratio", kRatio, [](auto& r) { return r.ratio; }},
        {"stage", [](auto&, auto& stage) { return stage.stage; }},
        {"excess_ns", "Excess", kTime, [](auto& r) { return r.excess; }},
        {"slow_passes", [](auto& r) { return r.slow_passes; }},
        {"passes", [](auto&, auto& stage) { return stage.passes; }},
        {"slow_in", "Passes", kDigits, [](auto& r, auto& stage) { return SlowPasses(r, stage); }, kShown},
        {"cause", "Cause", kProse, [](auto& r) { return SlowLayerCause(r); }, kShown},
        {"kernel", [](auto& r) { return kSlowKernelColumns.ToJson(r); }},
    });

Json StageLayersJson(const StageLayers& stage, JsonFor reader) {
  const auto layer_json = [](const layers::Layer& layer) -> Json {
    return {{"kind", layer.kind}, {"time_ns", layer.time}, {"compute_ns", layer.compute}};
  };
  return {{"stage", EnumName(stage.stage)},
          {"count", stage.layers.size()},
          {"found_by", EnumName(stage.method)},
          {"passes", stage.passes},
          {"pass_ns", stage.pass_time},
          {"layers", JsonArray(stage.layers, layer_json)},
          {"kinds", kLayerKindColumns.ToJson(stage.kinds, stage, reader)},
          {"outliers", kSlowLayerColumns.ToJson(stage.outliers, stage, reader)}};
}

}  // namespace

Json ToJson(const layers::Result& result, JsonFor reader) {
  // A layer that is slow in several stages is listed once, for the stage in which its ratio is highest.
  std::vector<std::pair<const StageLayers*, const layers::Outlier*>> slow;
  for (const StageLayers& stage : result.stages) {
    if (std::ssize(stage.layers) != result.count) continue;
    for (const layers::Outlier& outlier : stage.outliers) slow.emplace_back(&stage, &outlier);
  }
  std::ranges::stable_sort(slow, std::greater(), [](const auto& entry) { return entry.second->ratio; });
  Json outliers = Json::array();
  std::vector<bool> listed(result.count.value_or(0));
  for (const auto& [stage, outlier] : slow) {
    if (!listed[outlier->layer]) outliers.push_back(kSlowLayerColumns.ToJson(*outlier, *stage));
    listed[outlier->layer] = true;
  }
  return {{"count", OrNull(result.count)},
          {"outliers", std::move(outliers)},
          {"reason", OrNull(result.reason)},
          {"stages", JsonArray(result.stages, [&](auto& stage) { return StageLayersJson(stage, reader); })}};
}

void Append(render::Document& document, const layers::Result& result, double min_share) {
  document.emplace_back(render::Heading{3, "Layers"});
  if (!result.reason.empty()) AppendParagraph(document, (result.count ? "" : "Not known. ") + result.reason);
  for (const StageLayers& stage : result.stages) {
    AppendParagraph(document,
                    fmt::format("Stage {}: {} take {} ({} {}, found from {}).{}", EnumName(stage.stage),
                                FormatCount(std::ssize(stage.layers), "layer"), FormatDuration(stage.pass_time),
                                stage.passes == 1 ? "1" : fmt::format("median of {}", stage.passes),
                                stage.passes == 1 ? "pass" : "passes",
                                stage.method == layers::Method::kModules ? "module frames" : "the kernel sequence",
                                stage.outliers.empty() ? " No layer is slower than others of its kind." : ""));
    document.emplace_back(kLayerKindColumns.ToTable(stage.kinds, stage));
    AppendTable(document, kSlowLayerColumns.ToTable(stage.outliers, stage));
    for (const layers::Kind& kind : stage.kinds) {
      if (Share(kind.time * std::ssize(kind.layers), stage.pass_time) < min_share) continue;
      AppendParagraph(
          document, fmt::format("The kernels of one {}layer, in order:", kind.name == "layer" ? "" : kind.name + " "));
      document.emplace_back(kKindKernelColumns.ToTable(kind.kernels, kind));
    }
  }
}

}  // namespace stepscope::sections
