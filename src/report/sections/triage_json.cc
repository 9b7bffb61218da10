#include "report/sections/budget_report.h"
#include "report/sections/findings_report.h"
#include "report/sections/head.h"
#include "report/sections/stage_tables.h"
#include "report/sections/triage_report.h"

namespace stepscope::sections {
namespace {

Json SettingJson(const triage::Setting& setting) {
  return {{"name", setting.name}, {"state", setting.on ? "on" : "off"}, {"evidence", setting.evidence}};
}

Json StagesJson(const triage::RankAnalysis& rank, const TriageOptions& options, JsonFor reader) {
  return JsonArray(rank.tables.stages, [&](const kernels::StageTables& stage) {
    Json json = {{"stage", EnumName(stage.stage)}, {"steps", stage.steps}};
    json.update(
        BudgetJson(rank, stage.outside_steps ? nullptr : triage::FindStage(rank.steps.stages, stage.stage), reader));
    json.update(StageTablesJson(stage, options, reader));
    return json;
  });
}

Json SourcingJson(const kernels::SourceCoverage& sourcing) {
  Json json;
  for (std::size_t i = 0; i < sourcing.sourced.size(); ++i) {
    json[std::string(EnumName(static_cast<timeline::Attribution>(i))) + "_ns"] = sourcing.sourced[i];
  }
  json["none_in_graphs_ns"] = sourcing.unsourced_in_graphs;
  json["with_role_ns"] = sourcing.with_role;
  return json;
}

}  // namespace

Json TriageJson(const triage::RunAnalysis& run, const TriageOptions& options, JsonFor reader) {
  Json json = RunJson("stepscope.triage/1", run);
  json["findings"] = FindingsJson(run);
  json["traces"] = JsonArray(run.traces, [&](const auto& entry) {
    const auto& [identity, rank] = entry;
    Json trace = TraceJson(identity, rank);
    trace["attribution"] = SourcingJson(rank.tables.sourcing);
    trace["setup"] = JsonArray(rank.setup.settings, SettingJson);
    trace["stages"] = StagesJson(rank, options, reader);
    return trace;
  });
  return json;
}

}  // namespace stepscope::sections
