#include "diagnosis/latency/report.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <numeric>
#include <vector>

#include "base/core/json.h"
#include "base/core/text.h"

namespace stepscope::latency {
namespace {

using enum render::CellKind;
using enum render::ColumnFlags;
using requests::IfKnown;

std::string TitleOf(Part part) { return Replaced(EnumName(part), "_", " "); }

Json PartsJson(const Parts& parts) {
  Json json = Json::array();
  for (const auto& [part, name] : kNamesOf<Part>) {
    if (parts[part] > 0) json.push_back({{"part", name}, {"ns", parts[part]}});
  }
  return json;
}

// Decoding is left out unless nothing else took much time, because a long reply is no sign of trouble.
std::string DescribeLargestPart(const Parts& parts) {
  Parts others = parts;
  others[Part::kDecode] /= 20;
  const auto part = static_cast<Part>(std::ranges::max_element(others.times) - others.times.begin());
  return fmt::format("{} {}", TitleOf(part), FormatDuration(parts[part]));
}

const render::Columns<ListedRequest, Analysis> kRequestColumns(
    "slowest_requests",
    {
        {"id", "Request", kName, [](auto& r) { return r.request.id; }},
        {"server_id", [](auto& r) { return OrNull(r.server_id); }},
        {"start_ns",
         [](auto& r, auto& all) { return all.start_ns > 0 ? Json(all.start_ns + r.request.sent) : Json(); }},
        {"offset_ns", "Sent at", kTime, [](auto& r) { return r.request.sent; }, kJson | kPage},
        {"input_tokens", "Input", kCount, [](auto& r) { return IfKnown(r.request.input_tokens); }},
        {"cached_tokens", [](auto& r) { return IfKnown(r.request.cached_tokens); }},
        {"output_tokens", "Output", kCount, [](auto& r) { return IfKnown(r.request.output_tokens); }, kJson | kPage},
        {"ttft_ns", "TTFT", kTime, [](auto& r) { return r.request.ttft(); }, kEverywhere | kUnlessEmpty},
        {"longest_gap_ns", "Worst gap", kTime, [](auto& r) { return IfKnown(r.request.longest_gap); },
         kEverywhere | kUnlessEmpty},
        {"e2e_ns", "End to end", kTime, [](auto& r) { return r.request.latency(); }},
        {"parts", [](auto& r) { return PartsJson(r.parts); }},
        {"largest_part", "Main delay", kWord, [](auto& r) { return DescribeLargestPart(r.parts); }, kShown},
        {"held_up_by", [](auto& r) { return r.held_up_by; }},
        {"culprits", "Held up by", kName, [](auto& r) { return OrNull(Join(r.held_up_by, ", ")); },
         kShown | kUnlessEmpty},
        {"held_up", [](auto& r) { return r.held_up; }},
    });

render::Table PartsTable(const Analysis& analysis) {
  render::Table table{{{"Mean time in"}, {"Typical request", render::Column::kNumber}}};
  if (analysis.slow_count > 0)
    table.columns.push_back({FormatCount(analysis.slow_count, "slow request"), render::Column::kNumber});
  const auto is_notable = [](const Parts& parts, Part part) {
    return 200 * parts[part] > std::accumulate(parts.times.begin(), parts.times.end(), Nanos{0});
  };
  for (const auto& [part, name] : kNamesOf<Part>) {
    if (!is_notable(analysis.typical, part) && !is_notable(analysis.slow, part)) continue;
    const auto cell = [](Nanos time) { return time > 0 ? FormatDuration(time) : "-"; };
    table.rows.push_back({TitleOf(part), cell(analysis.typical[part])});
    if (analysis.slow_count > 0) table.rows.back().push_back(cell(analysis.slow[part]));
  }
  return table;
}

}  // namespace

void AppendRequests(render::Document& document, const Analysis& analysis, std::size_t rows, const std::string& suffix) {
  if (analysis.count == 0) return;
  document.emplace_back(render::Heading{2, "Requests" + suffix});
  document.emplace_back(PartsTable(analysis));
  if (analysis.slow_count == 0 || rows == 0) return;
  // The list has two rankings, and the few rows that are shown should be the worst by either.
  std::vector<const ListedRequest*> shown(analysis.slowest.size());
  std::ranges::transform(analysis.slowest, shown.begin(), [](const ListedRequest& listed) { return &listed; });
  std::ranges::stable_sort(shown, std::greater(), [](const ListedRequest* listed) {
    return std::max(listed->request.ttft().value_or(listed->request.latency()), listed->request.longest_gap);
  });
  shown.resize(std::min(rows, shown.size()));
  document.emplace_back(kRequestColumns.ToTable(shown, analysis));
}

Json RequestsJson(const Analysis& analysis, render::JsonFor reader) {
  return {{"count", analysis.count},
          {"verdict", OrNull(analysis.verdict)},
          {"p99_ttft_ns", OrNull(analysis.tail.ttft)},
          {"p99_longest_gap_ns", OrNull(analysis.tail.longest_gap)},
          {"slow_count", analysis.slow_count},
          {"typical_parts", PartsJson(analysis.typical)},
          {"slow_parts", PartsJson(analysis.slow)},
          {"slowest", kRequestColumns.ToJson(analysis.slowest, analysis, reader)},
          {"culprits", kRequestColumns.ToJson(analysis.culprits, analysis, reader)}};
}

}  // namespace stepscope::latency
