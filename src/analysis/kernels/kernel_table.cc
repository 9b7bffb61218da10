#include <algorithm>
#include <map>
#include <tuple>

#include "analysis/kernels/tally.h"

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
    row.own += tally.own;
    if (!source.inner_operator.empty()) operators[source.inner_operator] += tally.own;
    if (!source.has_site()) continue;
    UseTally& site = sites[{source.location, source.module, source.inner_operator}];
    site.role = site.launches == 0 || site.role == tally.role ? tally.role : llm::Role::kNone;
    site.launches += tally.launches;
    site.total += tally.total;
    site.own += tally.own;
  }
  const auto main = std::ranges::max_element(operators, {}, [](const auto& entry) { return entry.second; });
  if (main != operators.end()) row.operator_name = main->first;
  for (const auto& [key, tally] : sites) {
    row.sites.push_back({std::string(key[0]), std::string(key[1]), std::string(key[2]), tally.launches, tally.total,
                         tally.own, tally.role});
  }
  std::ranges::stable_sort(row.sites, std::greater(), &Site::own);
  return row;
}

// Hopper and the data-centre Blackwells have matrix instructions of their own. Other recent GPUs still use Ampere's.
catalog::TagChoice OlderGenerationTags(const model::Trace& trace) {
  const model::Device* device = trace.device();
  if (device == nullptr || trace.metadata.vendor == "amd" || device->compute_major < 8) return {};
  if (device->compute_major == 9 || device->compute_major == 10) return {"before_ampere", "before_hopper"};
  return {"before_ampere"};
}

// The findings that read these flags consider only long launches, so other kernels are not looked up.
void SetCopyAndAgeFlags(const timeline::Timeline& timeline, const catalog::Catalog& catalog, model::Row number,
                        KernelRow& row) {
  if (row.long_own == 0) return;
  catalog::Kernel kernel = catalog.Identify(timeline.FactsOf(number, 0));
  kernel.category = row.category;
  row.is_copy = catalog.HasTag(kernel, {"copy", "host_transfer", "fp8_cast", "cat"});
  row.for_older_gpu = catalog.HasTag(kernel, OlderGenerationTags(*timeline.trace));
  // Every GEMV has `float` among its arguments, but its label shows the type of its data.
  row.in_fp32 = catalog.HasTag(kernel, {"of_32_bits"}) ||
                (catalog.HasTag(kernel, {"gemv"}) && row.label.find("<fp32") != std::string::npos);
}

}  // namespace

std::vector<KernelRow> KernelTable(const timeline::Timeline& timeline, const catalog::Catalog& catalog,
                                   const StageTally& stage) {
  std::vector<KernelRow> rows;
  for (model::Row kernel = 0; kernel < stage.kernels.size(); ++kernel) {
    const auto& uses = stage.kernels[kernel].by_source;
    if (uses.empty()) continue;
    KernelRow& row = rows.emplace_back(MakeKernelRow(timeline, timeline.kernels[kernel], uses));
    row.long_own = stage.kernels[kernel].long_own;
    row.width = timeline.traits[kernel].width;
    std::ranges::copy_if(stage.kernels[kernel].by_role, std::back_inserter(row.roles),
                         [](const RoleUse& use) { return use.role != llm::Role::kNone; });
    std::ranges::stable_sort(row.roles, std::greater(), &RoleUse::own);
    SetCopyAndAgeFlags(timeline, catalog, kernel, row);
  }
  std::sort(rows.begin(), rows.end(),
            [](const KernelRow& a, const KernelRow& b) { return std::tie(b.own, a.name) < std::tie(a.own, b.name); });
  return rows;
}

}  // namespace stepscope::kernels
