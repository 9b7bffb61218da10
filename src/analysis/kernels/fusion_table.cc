#include "analysis/kernels/fusion_table.h"

#include <algorithm>
#include <map>

#include "analysis/fusion/fusion.h"

namespace stepscope::kernels {

std::vector<FusionRow> FusionTable(const timeline::Timeline& timeline, const catalog::Catalog& catalog,
                                   const std::vector<model::Row>& events) {
  using model::Row;
  fusion::Input input{.engine = std::string(timeline.engine_id()), .vendor = timeline.trace->metadata.vendor};
  std::vector<timeline::Work> uses;
  std::map<std::pair<Row, Row>, std::uint32_t> use_rows;
  std::map<std::pair<Row, Row>, std::size_t> run_rows;
  for (const Row row : events) {
    const timeline::Work& work = timeline.work[row];
    const model::GpuEvent& event = timeline.trace->gpu[row];
    const auto [use, fresh_use] = use_rows.try_emplace({work.kernel, work.source}, uses.size());
    if (fresh_use) {
      uses.push_back(work);
      input.uses.push_back(timeline.FactsOf(work.kernel, work.source));
    }
    const auto [run, fresh_run] = run_rows.try_emplace({work.step, event.stream}, input.runs.size());
    if (fresh_run) input.runs.emplace_back();
    input.runs[run->second].push_back({use->second, event.duration});
  }

  std::vector<FusionRow> rows;
  for (const fusion::Row& found : fusion::FindFusions(catalog, input)) {
    FusionRow& row = rows.emplace_back(FusionRow{.family = found.family,
                                                 .title = found.title,
                                                 .fused = found.fused,
                                                 .occurrences = found.occurrences,
                                                 .total = found.total,
                                                 .saving = found.saving,
                                                 .advice = found.advice,
                                                 .engine_provides = found.engine_provides});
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
