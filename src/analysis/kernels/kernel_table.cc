#include "analysis/kernels/kernel_table.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace stepscope::kernels {
namespace {

KernelRow MakeKernelRow(const timeline::Timeline& timeline, const timeline::Kernel& kernel,
                        const std::map<model::Row, UseTally>& by_source) {
  KernelRow row{std::string(kernel.name), kernel.label, kernel.category};
  std::map<std::string_view, Nanos> operators;
  std::map<std::array<std::string_view, 3>, UseTally> sites;
  for (const auto& [id, tally] : by_source) {
    const timeline::Source& source = timeline.sources[id];
    row.launches += tally.launches;
    row.total += tally.total;
    if (!source.inner_operator.empty()) operators[source.inner_operator] += tally.total;
    if (!source.has_site()) continue;
    UseTally& site = sites[{source.location, source.module, source.inner_operator}];
    site.launches += tally.launches;
    site.total += tally.total;
  }
  const auto main =
      std::max_element(operators.begin(), operators.end(), [](auto a, auto b) { return a.second < b.second; });
  if (main != operators.end()) row.operator_name = main->first;
  for (const auto& [key, tally] : sites) {
    row.sites.push_back({std::string(key[0]), std::string(key[1]), std::string(key[2]), tally.launches, tally.total});
  }
  std::stable_sort(row.sites.begin(), row.sites.end(), [](const Site& a, const Site& b) { return a.total > b.total; });
  return row;
}

}  // namespace

std::vector<KernelRow> KernelTable(const timeline::Timeline& timeline, const StageTally& stage) {
  std::vector<KernelRow> rows;
  for (std::size_t kernel = 0; kernel < stage.kernels.size(); ++kernel) {
    const auto& uses = stage.kernels[kernel].by_source;
    if (!uses.empty()) rows.push_back(MakeKernelRow(timeline, timeline.kernels[kernel], uses));
  }
  std::sort(rows.begin(), rows.end(), [](const KernelRow& a, const KernelRow& b) {
    return std::tie(b.total, a.name) < std::tie(a.total, b.name);
  });
  return rows;
}

}  // namespace stepscope::kernels
