#include "report/sections/result_diff_report.h"

#include <fmt/core.h>

#include "base/core/text.h"
#include "base/core/units.h"
#include "report/sections/diff_columns.h"

namespace stepscope::sections {
namespace {

std::string DescribeInterval(const results::MetricChange& row) {
  return row.interval ? FormatChange(row.interval->low) + " to " + FormatChange(row.interval->high) : "not known";
}

// The context is the load that the row belongs to.
const Columns<results::MetricChange, std::string> kMetricChangeColumns(
    "metric_changes",
    {
        {"name", [](auto& r) { return r.metric->name; }},
        {"title", "Metric", kWord, [](auto& r) { return r.metric->TitleWithUnit(); }, kShown},
        {"before", "Before", kRate, [](auto& r) { return Mean(r.values[0]); }},
        {"after", "After", kRate, [](auto& r) { return Mean(r.values[1]); }},
        {"change", "Change", kGrowth, [](auto& r) { return r.change; }},
        {"low", [](auto& r) { return r.interval ? Json(r.interval->low) : Json(); }},
        {"high", [](auto& r) { return r.interval ? Json(r.interval->high) : Json(); }},
        {"interval", "95% interval", kDigits, [](auto& r) { return DescribeInterval(r); }, kShown},
        {"verdict", [](auto& r) { return r.verdict; }},
        {"verdict_text", "Verdict", kVerdict, [](auto& r) { return Replaced(EnumName(r.verdict), "_", " "); }, kShown},
        {"load", [](auto&, auto& load) { return load; }},
        {"before_runs", [](auto& r) { return r.values[0]; }},
        {"after_runs", [](auto& r) { return r.values[1]; }},
    });

}  // namespace

render::Document ToDocument(const results::Comparison& comparison) {
  const auto describe = [](const results::Comparison::Side& side) {
    return fmt::format("{} ({})", side.path, FormatCount(side.runs, "run"));
  };
  render::Facts facts{{{"Before", describe(comparison.sides[0])}, {"After", describe(comparison.sides[1])}}};
  if (comparison.gate) facts.rows.emplace_back("Gate", comparison.gate->message);
  render::Document document = {render::Heading{1, "Stepscope diff"}, std::move(facts)};
  for (const std::string& caveat : comparison.caveats) {
    if (!comparison.gate || !Contains(comparison.gate->message, caveat)) AppendParagraph(document, caveat);
  }
  for (const results::LoadChange& load : comparison.loads) {
    document.emplace_back(render::Heading{2, "Load: " + load.load});
    document.emplace_back(kMetricChangeColumns.ToTable(load.metrics, load.load));
  }
  if (comparison.settings) AppendArgumentChanges(document, 2, {true, true}, *comparison.settings, "");
  return document;
}

Json ToJson(const results::Comparison& comparison, JsonFor reader) {
  const auto side_json = [](const results::Comparison::Side& side) {
    return Json{{"path", side.path}, {"engine", OrNull(side.engine)},
                {"device", nullptr}, {"rank", 0},
                {"ranks", 0},        {"runs", side.runs},
                {"synthetic", false}};
  };
  Json metrics = Json::array();
  for (const results::LoadChange& load : comparison.loads) {
    for (const results::MetricChange& row : load.metrics)
      metrics.push_back(kMetricChangeColumns.ToJson(row, load.load, reader));
  }
  return {{"schema", "stepscope.diff/1"},
          {"before", side_json(comparison.sides[0])},
          {"after", side_json(comparison.sides[1])},
          {"gate", GateJson(comparison.gate)},
          {"metrics", std::move(metrics)},
          {"stages", Json::array()},
          {"ranks", Json::array()},
          {"server_args", comparison.settings ? kArgumentColumns.ToJson(*comparison.settings, {}, reader) : Json()},
          {"caveats", comparison.caveats},
          {"warnings", Json::array()}};
}

Json GateJson(const std::optional<results::Gate>& gate) {
  if (!gate) return nullptr;
  return {{"fail_above", gate->threshold}, {"state", EnumName(gate->state)}, {"message", gate->message}};
}

}  // namespace stepscope::sections
