#include <fmt/core.h>

#include "base/core/text.h"
#include "knowledge/engines/trace_traits.h"
#include "report/sections/explain_sections.h"

namespace stepscope::sections {
namespace {

constexpr std::size_t kRangesListed = 15;

const Columns<steps::RangeRow> kRangeColumns("ranges",
                                             {
                                                 {"name", "Range", kName, [](auto& r) { return r.name; }},
                                                 {"count", "Count", kCount, [](auto& r) { return r.count; }},
                                                 {"total_ns", "Host time", kTime, [](auto& r) { return r.host; }},
                                                 {"gpu_ns", "GPU time launched", kTime, [](auto& r) { return r.gpu; }},
                                                 {"gpu_idle_ns", "GPU idle meanwhile", kTime,
                                                  [](auto& r) { return r.idle; }},
                                             });

std::vector<std::string> RangeAdvice(const steps::Ranges& ranges) {
  std::vector<std::string> advice;
  advice.reserve(ranges.rule_matches.size() + 1);
  for (const steps::RangeRuleMatch& match : ranges.rule_matches) {
    advice.push_back(fmt::format("{} ({}: {} of the recording). {}", match.rule->title, Join(match.rule->ranges, ", "),
                                 FormatShare(match.share), match.rule->action));
  }
  if (!ranges.note.empty()) advice.push_back(ranges.note);
  return advice;
}

}  // namespace

Json RangesJson(const steps::Ranges& ranges, JsonFor reader) {
  Json json = {{"ranges", kRangeColumns.ToJson(ranges.rows, {}, reader)}, {"range_advice", RangeAdvice(ranges)}};
  if (reader != JsonFor::kPage) return json;
  json["stage_ranges"] = JsonArray(ranges.by_stage, [&](const auto& entry) {
    return Json{{"stage", EnumName(entry.first)}, {"ranges", kRangeColumns.ToJson(entry.second, {}, reader)}};
  });
  return json;
}

void Append(render::Document& document, const steps::Ranges& ranges, const std::string& origin, double min_share) {
  document.emplace_back(render::Heading{3, "Named ranges"});
  if (ranges.rows.empty()) return AppendParagraph(document, "The trace has no named ranges. " + origin);
  render::Table table = kRangeColumns.ToTable(ranges.rows);
  if (min_share > 0 && table.rows.size() > kRangesListed) table.rows.resize(kRangesListed);
  const std::size_t rest = ranges.rows.size() - table.rows.size();
  document.emplace_back(std::move(table));
  if (rest > 0) AppendParagraph(document, fmt::format("--min-share 0 lists the other {}.", rest));
  for (std::string& advice : RangeAdvice(ranges)) AppendParagraph(document, std::move(advice));
}

}  // namespace stepscope::sections
