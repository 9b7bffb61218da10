#include "report/sections/ranges_report.h"

#include <fmt/core.h>

#include "base/core/text.h"

namespace stepscope::sections {
namespace {

constexpr std::size_t kRangesListed = 15;

std::vector<std::string> RangeAdvice(const steps::Ranges& ranges) {
  std::vector<std::string> advice;
  advice.reserve(ranges.verdicts.size() + 1);
  for (const steps::RangeVerdict& verdict : ranges.verdicts) {
    advice.push_back(fmt::format("{} ({}: {} of the recording). {}", verdict.rule->title,
                                 Join(verdict.rule->ranges, ", "), FormatShare(verdict.share), verdict.rule->action));
  }
  if (!ranges.note.empty()) advice.push_back(ranges.note);
  return advice;
}

}  // namespace

Json RangesJson(const steps::Ranges& ranges) {
  const auto row_json = [](const steps::RangeRow& row) {
    return Json{{"name", row.name},
                {"count", row.count},
                {"total_ns", row.host},
                {"gpu_ns", row.gpu},
                {"gpu_idle_ns", row.idle}};
  };
  return {{"ranges", JsonArray(ranges.rows, row_json)}, {"range_advice", RangeAdvice(ranges)}};
}

void Append(render::Document& document, const steps::Ranges& ranges, double min_share) {
  using render::Column;
  document.emplace_back(render::Heading{3, "Named ranges"});
  if (ranges.rows.empty()) {
    document.emplace_back(
        render::Paragraph{"There are none. They come from torch.profiler.record_function, with the CPU activity on."});
    return;
  }
  render::Table table{{{"Range", Column::kName},
                       {"Count", Column::kNumber},
                       {"Host time", Column::kNumber},
                       {"GPU time launched", Column::kNumber},
                       {"GPU idle meanwhile", Column::kNumber}}};
  for (const steps::RangeRow& row : ranges.rows) {
    if (min_share > 0 && table.rows.size() == kRangesListed) break;
    table.rows.push_back({row.name, std::to_string(row.count), FormatDuration(row.host), FormatDuration(row.gpu),
                          FormatDuration(row.idle)});
  }
  const std::size_t rest = ranges.rows.size() - table.rows.size();
  document.emplace_back(std::move(table));
  if (rest > 0) document.emplace_back(render::Paragraph{fmt::format("--min-share 0 lists the other {}.", rest)});
  for (std::string& advice : RangeAdvice(ranges)) document.emplace_back(render::Paragraph{std::move(advice)});
}

}  // namespace stepscope::sections
