#include "report/sections/layers_report.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/text.h"

namespace stepscope::sections {
namespace {

using layers::StageLayers;
using render::Column;

Json LayerKernelJson(const layers::Kernel& kernel) {
  return {{"name", kernel.name},
          {"label", kernel.label},
          {"category", EnumName(kernel.category)},
          {"module", OrNull(kernel.module)},
          {"time_ns", kernel.time}};
}

Json LayerOutlierJson(const StageLayers& stage, const layers::Outlier& outlier) {
  Json kernel = LayerKernelJson(outlier.kernel);
  kernel["usual_ns"] = outlier.kernel_usual;
  kernel["share_of_excess"] = outlier.kernel_share;
  return {{"layer", outlier.layer},
          {"ratio", outlier.ratio},
          {"stage", EnumName(stage.stage)},
          {"excess_ns", outlier.excess},
          {"slow_passes", outlier.slow_passes},
          {"passes", stage.passes},
          {"kernel", std::move(kernel)}};
}

Json StageLayersJson(const StageLayers& stage) {
  const auto layer_json = [](const layers::Layer& layer) -> Json {
    return {{"kind", layer.kind}, {"time_ns", layer.time}, {"compute_ns", layer.compute}};
  };
  const auto kind_json = [](const layers::Kind& kind) -> Json {
    return {{"name", kind.name},
            {"layers", kind.layers},
            {"time_ns", kind.time},
            {"kernels", JsonArray(kind.kernels, LayerKernelJson)}};
  };
  return {{"stage", EnumName(stage.stage)},
          {"count", stage.layers.size()},
          {"found_by", EnumName(stage.method)},
          {"passes", stage.passes},
          {"pass_ns", stage.pass_time},
          {"layers", JsonArray(stage.layers, layer_json)},
          {"kinds", JsonArray(stage.kinds, kind_json)},
          {"outliers", JsonArray(stage.outliers, [&](auto& outlier) { return LayerOutlierJson(stage, outlier); })}};
}

// "0-2, 4-6", or "1, 3, ... 23" for an even stride.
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
      outlier.kernel_usual == 0
          ? fmt::format("{}, and not in other layers", FormatDuration(kernel.time))
          : fmt::format("{} against {}", FormatDuration(kernel.time), FormatDuration(outlier.kernel_usual));
  return fmt::format("{}{}: {}", outlier.kernel_share < 0.5 ? "Several kernels; most from " : "", which, times);
}

render::Table LayerKindTable(const StageLayers& stage) {
  render::Table table{{{"Kind"},
                       {"Layers", Column::kProse},
                       {"Median", Column::kNumber},
                       {"Fastest", Column::kNumber},
                       {"Slowest", Column::kNumber},
                       {"Kernels", Column::kNumber}}};
  for (const layers::Kind& kind : stage.kinds) {
    const auto [fastest, slowest] = std::minmax_element(kind.layers.begin(), kind.layers.end(), [&](int a, int b) {
      return stage.layers[a].time < stage.layers[b].time;
    });
    table.rows.push_back({kind.name, LayerList(kind.layers), FormatDuration(kind.time),
                          FormatDuration(stage.layers[*fastest].time), FormatDuration(stage.layers[*slowest].time),
                          std::to_string(kind.kernels.size())});
  }
  return table;
}

render::Table SlowLayerTable(const StageLayers& stage) {
  render::Table table{{{"Slow layer", Column::kNumber},
                       {"Ratio", Column::kNumber},
                       {"Excess", Column::kNumber},
                       {"Passes", Column::kNumber},
                       {"Cause", Column::kProse}}};
  for (const layers::Outlier& outlier : stage.outliers) {
    table.rows.push_back({std::to_string(outlier.layer), fmt::format("{:.2f}x", outlier.ratio),
                          FormatDuration(outlier.excess), fmt::format("{} of {}", outlier.slow_passes, stage.passes),
                          SlowLayerCause(outlier)});
  }
  return table;
}

render::Table LayerKernelTable(const layers::Kind& kind) {
  const bool modules = std::any_of(kind.kernels.begin(), kind.kernels.end(), [](auto& k) { return !k.module.empty(); });
  render::Table table{{{"#", Column::kNumber}, {"Kernel", Column::kName}, {"Category"}, {"Time", Column::kNumber}}};
  if (modules) table.columns.push_back({"Module", Column::kName});
  for (const layers::Kernel& kernel : kind.kernels) {
    table.rows.push_back({std::to_string(table.rows.size() + 1), kernel.label, std::string(EnumName(kernel.category)),
                          FormatDuration(kernel.time)});
    if (modules) table.rows.back().push_back(kernel.module);
  }
  return table;
}

}  // namespace

Json ToJson(const layers::Result& result) {
  // A layer that is slow in several stages is listed once, where it is slowest.
  std::vector<std::pair<const StageLayers*, const layers::Outlier*>> slow;
  for (const StageLayers& stage : result.stages) {
    if (std::ssize(stage.layers) != result.count) continue;
    for (const layers::Outlier& outlier : stage.outliers) slow.emplace_back(&stage, &outlier);
  }
  std::stable_sort(slow.begin(), slow.end(), [](auto a, auto b) { return a.second->ratio > b.second->ratio; });
  Json outliers = Json::array();
  std::vector<bool> listed(result.count.value_or(0));
  for (const auto& [stage, outlier] : slow) {
    if (!listed[outlier->layer]) outliers.push_back(LayerOutlierJson(*stage, *outlier));
    listed[outlier->layer] = true;
  }
  return {{"count", OrNull(result.count)},
          {"outliers", std::move(outliers)},
          {"reason", OrNull(result.reason)},
          {"stages", JsonArray(result.stages, StageLayersJson)}};
}

void Append(render::Document& document, const layers::Result& result, double min_share) {
  document.emplace_back(render::Heading{3, "Layers"});
  if (!result.reason.empty())
    document.emplace_back(render::Paragraph{(result.count ? "" : "Not known. ") + result.reason});
  for (const StageLayers& stage : result.stages) {
    document.emplace_back(render::Paragraph{fmt::format(
        "Stage {}: {} take {} ({} {}, found from {}).{}", EnumName(stage.stage),
        FormatCount(std::ssize(stage.layers), "layer"), FormatDuration(stage.pass_time),
        stage.passes == 1 ? "1" : fmt::format("median of {}", stage.passes), stage.passes == 1 ? "pass" : "passes",
        stage.method == layers::Method::kModules ? "module frames" : "the kernel sequence",
        stage.outliers.empty() ? " None is slow for its kind." : "")});
    document.emplace_back(LayerKindTable(stage));
    if (!stage.outliers.empty()) document.emplace_back(SlowLayerTable(stage));
    for (const layers::Kind& kind : stage.kinds) {
      if (Share(kind.time * std::ssize(kind.layers), stage.pass_time) < min_share) continue;
      document.emplace_back(render::Paragraph{fmt::format("One layer of {}, in order:", kind.name)});
      document.emplace_back(LayerKernelTable(kind));
    }
  }
}

}  // namespace stepscope::sections
