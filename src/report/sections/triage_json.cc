#include "report/sections/head.h"
#include "report/sections/rows.h"
#include "report/sections/triage_report.h"

namespace stepscope::sections {
namespace {

Json FindingJson(const findings::Finding& finding) {
  return {{"title", finding.title},   {"evidence", finding.evidence},
          {"action", finding.action}, {"saving_ns", finding.saving},
          {"kind", finding.kind},     {"stage", finding.stage ? Json(EnumName(*finding.stage)) : Json()},
          {"trace", finding.trace},   {"kernels", finding.kernels}};
}

Json KernelJson(const kernels::KernelRow& row, Nanos whole) {
  const auto site_json = [&](const kernels::Site& site) {
    return Json{{"location", OrNull(site.location)},
                {"module", OrNull(site.module)},
                {"share", Share(site.total, row.total)},
                {"operator", OrNull(site.operator_name)},
                {"launches", site.launches},
                {"total_ns", site.total}};
  };
  return {{"name", row.name},
          {"label", row.label},
          {"category", EnumName(row.category)},
          {"launches", row.launches},
          {"total_ns", row.total},
          {"share", Share(row.total, whole)},
          {"operator", OrNull(row.operator_name)},
          {"sites", JsonArray(row.sites, site_json)}};
}

Json OverlapJson(const kernels::OverlapRow& row) {
  return {{"kernel", row.kernel},
          {"label", row.label},
          {"category", EnumName(row.category)},
          {"verdict", EnumName(row.verdict)},
          {"exclusive_ns", row.exclusive},
          {"hidden_ns", row.hidden},
          {"same_stream_ns", row.same_stream},
          {"dependency_risk", EnumName(row.risk)},
          {"beside", OrNull(row.beside)},
          {"family", OrNull(row.family)},
          {"title", OrNull(row.title)},
          {"action", OrNull(row.advice)}};
}

Json FusionJson(const kernels::FusionRow& row) {
  return {{"family", OrNull(row.family)}, {"title", row.title},      {"state", row.fused ? "fused" : "split"},
          {"kernels", row.kernels},       {"labels", row.labels},    {"occurrences", row.occurrences},
          {"total_ns", row.total},        {"saving_ns", row.saving}, {"location", OrNull(row.location)},
          {"action", OrNull(row.advice)}};
}

Json StageTablesJson(const kernels::StageTables& stage, const TriageOptions& options) {
  const auto listed = [&](const auto& rows, std::optional<std::size_t> limit) {
    return Listed(rows, stage.total, options.min_share, limit);
  };
  const auto operator_json = [&](const timeline::HostTime& row) {
    return Json{{"name", row.location},
                {"calls", row.calls},
                {"self_ns", row.self},
                {"total_ns", row.total},
                {"share", Share(row.self, stage.total)}};
  };
  return {{"stage", EnumName(stage.stage)},
          {"steps", stage.steps},
          {"speculative_steps", stage.speculative_steps},
          {"outside_steps", stage.outside_steps},
          {"total_ns", stage.operators.empty() ? stage.total : 0},
          {"busy_ns", stage.busy},
          {"categories", CategoriesJson(stage.categories)},
          {"kernels", JsonArray(listed(stage.kernels, options.kernel_limit),
                                [&](auto& row) { return KernelJson(row, stage.total); })},
          {"overlap", JsonArray(listed(stage.overlap, options.overlap_limit), OverlapJson)},
          {"fusion", JsonArray(listed(stage.fusion, {}), FusionJson)},
          {"operators", JsonArray(listed(stage.operators, options.kernel_limit), operator_json)}};
}

Json SourcingJson(const kernels::Sourcing& sourcing) {
  Json json;
  for (std::size_t i = 0; i < sourcing.sourced.size(); ++i) {
    json[std::string(EnumName(static_cast<timeline::Attribution>(i))) + "_ns"] = sourcing.sourced[i];
  }
  json["none_in_graphs_ns"] = sourcing.unsourced_in_graphs;
  return json;
}

}  // namespace

Json TriageJson(const findings::RunAnalysis& run, const TriageOptions& options) {
  Json json = RunJson("stepscope.triage/1", run);
  json["findings"] = JsonArray(run.findings, FindingJson);
  json["traces"] = JsonArray(run.traces, [&](const auto& entry) {
    const auto& [identity, rank] = entry;
    Json trace = TraceJson(identity, rank);
    trace["attribution"] = SourcingJson(rank.tables.sourcing);
    trace["stages"] = JsonArray(rank.tables.stages, [&](auto& stage) { return StageTablesJson(stage, options); });
    return trace;
  });
  return json;
}

}  // namespace stepscope::sections
