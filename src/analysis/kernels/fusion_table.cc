#include <algorithm>
#include <utility>

#include "analysis/fusion/fusion.h"
#include "analysis/kernels/tally.h"

namespace stepscope::kernels {
namespace {

void AddRuns(const timeline::Timeline& timeline, const StageTally& stage, const std::vector<model::Row>& steps,
             fusion::FusionFinder& finder) {
  std::vector<std::vector<fusion::Launch>> runs(timeline.trace->streams.size());
  std::vector<model::Row> streams;  // The streams that the current step uses.
  for (const model::Row step : steps) {
    for (const model::Row row : timeline.steps[step].events) {
      const timeline::Work& work = timeline.work[row];
      const model::GpuEvent& event = timeline.trace->gpu[row];
      if (runs[event.stream].empty()) streams.push_back(event.stream);
      runs[event.stream].push_back({stage.kernels[work.kernel].by_source.at(work.source).number, work.own});
    }
    for (const model::Row stream : streams) {
      finder.Add(runs[stream]);
      runs[stream].clear();
    }
    streams.clear();
  }
}

}  // namespace

std::vector<FusionRow> FusionTable(const timeline::Timeline& timeline, const catalog::Catalog& catalog,
                                   const StageTally& stage, const std::vector<model::Row>& steps) {
  fusion::Input input{.uses = std::vector<fusion::Use>(stage.uses), .engine = std::string(timeline.engine_id())};
  std::vector<timeline::Work> uses(stage.uses);
  for (model::Row kernel = 0; kernel < stage.kernels.size(); ++kernel) {
    for (const auto& [source, use] : stage.kernels[kernel].by_source) {
      uses[use.number] = {.kernel = kernel, .source = source};
      input.uses[use.number] = {timeline.FactsOf(kernel, source), use.launches, use.own};
    }
  }
  fusion::FusionFinder finder(catalog, std::move(input));
  AddRuns(timeline, stage, steps, finder);

  std::vector<FusionRow> rows;
  for (const fusion::Row& found : finder.Rows()) {
    FusionRow& row = rows.emplace_back(FusionRow{.family = found.family,
                                                 .title = found.title,
                                                 .fused = found.fused,
                                                 .occurrences = found.occurrences,
                                                 .total = found.total,
                                                 .saving = found.saving,
                                                 .large_batch = found.large_batch});
    if (found.definition != nullptr) row.providers = found.definition->providers;
    for (const auto& [use, saving] : found.saving_by_use) {
      row.saving_by_kernel[std::string(timeline.kernels[uses[use].kernel].name)] += saving;
    }
    for (const std::uint32_t use : found.uses) {
      const timeline::Kernel& kernel = timeline.kernels[uses[use].kernel];
      row.kernels.emplace_back(kernel.name);
      row.labels.push_back(kernel.label);
      if (row.location.empty()) row.location = timeline.sources[uses[use].source].location;
    }
    for (const std::uint32_t use : found.all_uses) {
      const std::string_view name = timeline.kernels[uses[use].kernel].name;
      if (std::count(row.all_kernels.begin(), row.all_kernels.end(), name) == 0) row.all_kernels.emplace_back(name);
    }
  }
  return rows;
}

}  // namespace stepscope::kernels
