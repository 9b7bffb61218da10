#include "analysis/kernels/kernel_table.h"

#include <algorithm>
#include <map>

namespace stepscope::kernels {
namespace {

struct Tally {
  std::int64_t launches = 0;
  Nanos total = 0;
};

KernelRow MakeKernelRow(const timeline::Timeline& timeline, const timeline::Kernel& kernel,
                        const std::map<model::Row, Tally>& by_source) {
  KernelRow row{std::string(kernel.name), kernel.label, kernel.category};
  std::map<std::string_view, Nanos> operators;
  std::map<std::array<std::string_view, 3>, Tally> sites;
  for (const auto& [id, tally] : by_source) {
    const timeline::Source& source = timeline.sources[id];
    row.launches += tally.launches;
    row.total += tally.total;
    if (!source.inner_operator.empty()) operators[source.inner_operator] += tally.total;
    if (!source.has_site()) continue;
    Tally& site = sites[{source.location, source.module, source.inner_operator}];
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

std::vector<KernelRow> KernelTable(const timeline::Timeline& timeline, const std::vector<model::Row>& events) {
  std::vector<std::map<model::Row, Tally>> uses(timeline.kernels.size());
  for (const model::Row event : events) {
    Tally& tally = uses[timeline.work[event].kernel][timeline.work[event].source];
    ++tally.launches;
    tally.total += timeline.trace->gpu[event].duration;
  }
  std::vector<KernelRow> rows;
  for (std::size_t kernel = 0; kernel < uses.size(); ++kernel) {
    if (!uses[kernel].empty()) rows.push_back(MakeKernelRow(timeline, timeline.kernels[kernel], uses[kernel]));
  }
  std::sort(rows.begin(), rows.end(), [](const KernelRow& a, const KernelRow& b) {
    return std::tie(b.total, a.name) < std::tie(a.total, b.name);
  });
  return rows;
}

}  // namespace stepscope::kernels
