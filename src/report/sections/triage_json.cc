#include "report/sections/head.h"
#include "report/sections/stage_tables.h"
#include "report/sections/triage_report.h"

namespace stepscope::sections {
namespace {

Json FindingJson(const findings::Finding& finding) {
  return {{"title", finding.title},   {"evidence", finding.evidence},
          {"action", finding.action}, {"saving_ns", finding.saving},
          {"kind", finding.kind},     {"stage", finding.stage ? Json(EnumName(*finding.stage)) : Json()},
          {"trace", finding.trace},   {"kernels", finding.kernels}};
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

Json TriageJson(const findings::RunAnalysis& run, const TriageOptions& options, JsonFor reader) {
  Json json = RunJson("stepscope.triage/1", run);
  json["findings"] = JsonArray(run.findings, FindingJson);
  json["traces"] = JsonArray(run.traces, [&](const auto& entry) {
    const auto& [identity, rank] = entry;
    Json trace = TraceJson(identity, rank);
    trace["attribution"] = SourcingJson(rank.tables.sourcing);
    trace["stages"] =
        JsonArray(rank.tables.stages, [&](auto& stage) { return StageTablesJson(stage, options, reader); });
    return trace;
  });
  return json;
}

}  // namespace stepscope::sections
