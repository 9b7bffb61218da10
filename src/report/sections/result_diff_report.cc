#include "report/sections/result_diff_report.h"

#include <fmt/core.h>

#include "base/core/text.h"
#include "base/core/units.h"

namespace stepscope::sections {
namespace {

render::Table MetricTable(const results::LoadChange& load) {
  using render::Column;
  render::Table table{{{"Metric"},
                       {"Before", Column::kNumber},
                       {"After", Column::kNumber},
                       {"Change", Column::kNumber},
                       {"95% interval", Column::kNumber},
                       {"Verdict"}}};
  for (const results::MetricChange& row : load.metrics) {
    table.rows.push_back(
        {std::string(row.metric->name), fmt::format("{:.2f}", Mean(row.values[0])),
         fmt::format("{:.2f}", Mean(row.values[1])), row.change ? FormatChange(*row.change) : "-",
         row.interval ? FormatChange(row.interval->low) + " to " + FormatChange(row.interval->high) : "not known",
         Replaced(EnumName(row.verdict), "_", " ")});
  }
  return table;
}

}  // namespace

render::Document ToDocument(const results::Comparison& comparison) {
  const auto describe = [](const results::Comparison::Side& side) {
    return fmt::format("{} ({})", side.path, FormatCount(side.runs, "run"));
  };
  render::Facts facts{{{"Before", describe(comparison.sides[0])}, {"After", describe(comparison.sides[1])}}};
  if (comparison.gate) facts.rows.emplace_back("Gate", comparison.gate->message);
  render::Document document = {render::Heading{1, "Stepscope diff"}, std::move(facts)};
  for (const std::string& caveat : comparison.caveats) {
    if (!comparison.gate || !Contains(comparison.gate->message, caveat))
      document.emplace_back(render::Paragraph{caveat});
  }
  for (const results::LoadChange& load : comparison.loads) {
    document.emplace_back(render::Heading{2, "Load: " + load.load});
    document.emplace_back(MetricTable(load));
  }
  return document;
}

Json ToJson(const results::Comparison& comparison) {
  const auto side_json = [](const results::Comparison::Side& side) {
    return Json{{"path", side.path}, {"engine", OrNull(side.engine)},
                {"device", nullptr}, {"rank", 0},
                {"ranks", 0},        {"runs", side.runs},
                {"synthetic", false}};
  };
  Json metrics = Json::array();
  for (const results::LoadChange& load : comparison.loads) {
    for (const results::MetricChange& row : load.metrics) {
      metrics.push_back({{"name", row.metric->name},
                         {"before", Mean(row.values[0])},
                         {"after", Mean(row.values[1])},
                         {"change", OrNull(row.change)},
                         {"low", row.interval ? Json(row.interval->low) : Json()},
                         {"high", row.interval ? Json(row.interval->high) : Json()},
                         {"verdict", EnumName(row.verdict)},
                         {"load", load.load},
                         {"before_runs", row.values[0]},
                         {"after_runs", row.values[1]}});
    }
  }
  return {{"schema", "stepscope.diff/1"},
          {"before", side_json(comparison.sides[0])},
          {"after", side_json(comparison.sides[1])},
          {"gate", GateJson(comparison.gate)},
          {"metrics", std::move(metrics)},
          {"stages", Json::array()},
          {"ranks", Json::array()},
          {"server_args", nullptr},
          {"caveats", comparison.caveats},
          {"warnings", Json::array()}};
}

Json GateJson(const std::optional<results::Gate>& gate) {
  if (!gate) return nullptr;
  return {{"fail_above", gate->bar}, {"state", EnumName(gate->state)}, {"message", gate->message}};
}

}  // namespace stepscope::sections
