#include "report/sections/stage_tables.h"

#include <fmt/core.h>

#include <algorithm>
#include <set>

#include "base/core/text.h"
#include "report/sections/head.h"
#include "report/sections/rows.h"

namespace stepscope::sections {
namespace {

using render::Column;

// A site's last folder, file and line say enough in a table; JSON has the whole path and the function.
std::string ShortLocation(const std::string& location) {
  const std::size_t line = location.find(".py:");
  const std::string place = location.substr(0, location.find(' ', line));
  return OrDash(line == location.npos ? location : std::string(timeline::ModuleTail(place)));
}

// Drops the columns that say nothing, as in a trace without stacks.
void DropEmptyColumns(render::Table& table) {
  for (std::size_t i = table.columns.size(); i-- > 1;) {
    const auto empty = [i](const auto& row) { return row[i].empty() || row[i] == "-"; };
    if (!std::all_of(table.rows.begin(), table.rows.end(), empty)) continue;
    table.columns.erase(table.columns.begin() + static_cast<std::ptrdiff_t>(i));
    for (auto& row : table.rows) row.erase(row.begin() + static_cast<std::ptrdiff_t>(i));
  }
}

void AppendTable(render::Document& document, render::Table table) {
  DropEmptyColumns(table);
  if (!table.rows.empty()) document.emplace_back(std::move(table));
}

template <typename Row>
void AppendRest(render::Document& document, const std::vector<Row>& all, const std::vector<Row>& listed, Nanos whole,
                const char* noun) {
  if (listed.size() == all.size()) return;
  Nanos rest = whole;
  for (const Row& row : listed) rest -= TimeOf(row);
  document.emplace_back(
      render::Paragraph{fmt::format("Not listed: {}, {}.", FormatCount(std::ssize(all) - std::ssize(listed), noun),
                                    FormatShare(Share(rest, whole)))});
}

void AppendKernels(render::Document& document, const kernels::StageTables& stage, const TriageOptions& options) {
  render::Table table{{{"Kernel", Column::kName},
                       {"Category"},
                       {"Time", Column::kNumber},
                       {"Share", Column::kNumber},
                       {"Launches", Column::kNumber},
                       {"Operator", Column::kName},
                       {"Module", Column::kName},
                       {"Site", Column::kName}}};
  const auto add = [&](const std::string& label, std::string_view category, const kernels::Site& use) {
    table.rows.push_back({label, std::string(category), FormatDuration(use.total),
                          FormatShare(Share(use.total, stage.total)), std::to_string(use.launches),
                          OrDash(use.operator_name), OrDash(std::string(timeline::ModuleTail(use.module))),
                          ShortLocation(use.location)});
  };
  const std::vector<kernels::KernelRow> rows =
      Listed(stage.kernels, stage.total, options.min_share, options.kernel_limit);
  for (const kernels::KernelRow& row : rows) {
    const bool one_use = !row.sites.empty() && row.sites[0].total * 100 >= row.total * 95;
    add(row.label, EnumName(row.category),
        {one_use ? row.sites[0].location : "", one_use ? row.sites[0].module : "", row.operator_name, row.launches,
         row.total});
    if (one_use) continue;
    // Its uses, each on a line: one GEMM kernel can serve two projections of very different cost.
    const std::size_t most = options.min_share == 0 ? row.sites.size() : (options.brief ? 2 : 3);
    for (std::size_t i = 0; i < std::min(most, row.sites.size()); ++i) {
      if (options.min_share == 0 || row.sites[i].total * 10 >= row.total) add("  of which", "", row.sites[i]);
    }
  }
  document.emplace_back(render::Heading{3, "Kernels"});
  AppendTable(document, std::move(table));
  AppendRest(document, stage.kernels, rows, stage.total, "smaller kernel");
}

void AppendOverlap(render::Document& document, const kernels::StageTables& stage, const TriageOptions& options) {
  render::Table table{{{"Kernel", Column::kName},
                       {"Verdict"},
                       {"Alone", Column::kNumber},
                       {"Hidden", Column::kNumber},
                       {"Risk"},
                       {"Beside", Column::kName},
                       {"Family", Column::kProse}}};
  // That the large kernels of a model need each other is no news, so only a few of them are listed.
  std::size_t dependent = options.min_share == 0 || options.overlap_limit ? SIZE_MAX : (options.brief ? 1 : 3);
  std::set<std::string> advised;
  for (const kernels::OverlapRow& row : Listed(stage.overlap, stage.total, options.min_share, options.overlap_limit)) {
    if (row.verdict == kernels::Verdict::kDependent && dependent == 0) break;
    if (row.verdict == kernels::Verdict::kDependent) --dependent;
    const bool advise =
        row.verdict == kernels::Verdict::kHeadroom && !row.advice.empty() && advised.insert(row.family).second;
    table.rows.push_back({row.label, std::string(EnumName(row.verdict)), FormatDuration(row.exclusive),
                          FormatDuration(row.hidden), std::string(EnumName(row.risk)), OrDash(row.beside),
                          OrDash(row.title + (advise ? ". " + row.advice : ""))});
  }
  Nanos hidden = 0;
  Nanos needed = 0;
  for (const kernels::OverlapRow& row : stage.overlap) {
    hidden += row.hidden;
    if (row.verdict == kernels::Verdict::kDependent) needed += row.exclusive;
  }
  document.emplace_back(render::Heading{3, "Overlap"});
  document.emplace_back(render::Paragraph{
      fmt::format("{} of GPU time runs beside another stream; {} runs alone and depends on its neighbours.",
                  FormatShare(Share(hidden, stage.total)), FormatShare(Share(needed, stage.total)))});
  AppendTable(document, std::move(table));
}

void AppendFusion(render::Document& document, const kernels::StageTables& stage, const TriageOptions& options) {
  render::Table table{{{"Family", Column::kProse},
                       {"State"},
                       {"Count", Column::kNumber},
                       {"Time", Column::kNumber},
                       {"Saving", Column::kNumber},
                       {"Kernels", Column::kProse},
                       {"Fused form", Column::kProse}}};
  const std::optional<std::size_t> limit = options.brief ? options.kernel_limit.value_or(0) / 3 : 0;
  for (const kernels::FusionRow& row : Listed(stage.fusion, stage.total, options.min_share, limit)) {
    table.rows.push_back({row.family.empty() ? "No known family" : row.title, row.fused ? "fused" : "split",
                          std::to_string(row.occurrences), FormatDuration(row.total),
                          row.fused ? "-" : FormatDuration(row.saving), DescribeChain(row, options.brief ? 3 : 6),
                          row.fused || row.family.empty() ? "-" : OrDash(row.advice)});
  }
  document.emplace_back(render::Heading{3, "Fusion"});
  if (table.rows.empty()) document.emplace_back(render::Paragraph{"No chain of kernels worth fusing was found."});
  AppendTable(document, std::move(table));
}

void AppendOperators(render::Document& document, const kernels::StageTables& stage, bool frames,
                     const TriageOptions& options) {
  render::Table table{{{frames ? "Function" : "Operator", Column::kName},
                       {"Self time", Column::kNumber},
                       {"Share", Column::kNumber},
                       {"With callees", Column::kNumber},
                       {"Calls", Column::kNumber}}};
  const std::vector<timeline::HostTime> rows =
      Listed(stage.operators, stage.total, options.min_share, options.kernel_limit);
  for (const timeline::HostTime& row : rows) {
    table.rows.push_back({row.location, FormatDuration(row.self), FormatShare(Share(row.self, stage.total)),
                          FormatDuration(row.total), std::to_string(row.calls)});
  }
  document.emplace_back(render::Paragraph{
      rows.empty()
          ? "There are no GPU events, and no operators or Python frames to list instead."
          : fmt::format("There are no GPU events, so these are {} by their own time on the host, over all threads.",
                        frames ? "Python functions" : "operators")});
  AppendTable(document, std::move(table));
  AppendRest(document, stage.operators, rows, stage.total, "smaller row");
}

}  // namespace

void AppendStageTables(render::Document& document, const kernels::Result& trace, const kernels::StageTables& stage,
                       const TriageOptions& options) {
  if (trace.events == 0) return AppendOperators(document, stage, trace.operators_are_frames, options);
  AppendKernels(document, stage, options);
  AppendOverlap(document, stage, options);
  AppendFusion(document, stage, options);
}

}  // namespace stepscope::sections
