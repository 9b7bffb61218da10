#include "report/sections/diff_columns.h"
#include "report/sections/diff_report.h"
#include "report/sections/result_diff_report.h"

namespace stepscope::sections {
namespace {

Json StageChangeJson(const diff::StageChange& stage, JsonFor reader) {
  const bool has_verdicts = HasVerdicts(stage);
  const auto known = [&](const Json& value) { return stage.compared() ? value : Json(); };
  Json json = {{"stage", EnumName(stage.stage)},
               {"before_period_ns", known(stage.period.before)},
               {"after_period_ns", known(stage.period.after)},
               {"change", known(stage.period.share())},
               {"verdict", VerdictName(stage.period, stage.compared())},
               {"summary", Headline(stage)},
               {"inflated", stage.inflated},
               {"before_unprofiled_ns", stage.unprofiled ? Json(stage.unprofiled->before) : Json()},
               {"after_unprofiled_ns", stage.unprofiled ? Json(stage.unprofiled->after) : Json()},
               {"unprofiled_change", stage.unprofiled ? Json(stage.unprofiled->share()) : Json()},
               {"before_steps", stage.steps.before},
               {"after_steps", stage.steps.after},
               {"run_noise_ns", OrNull(stage.period.run_noise)},
               {"period", known(kChangeColumns.ToJson(stage.period))},
               {"step", known(kChangeColumns.ToJson(stage.span))},
               {"busy", known(kChangeColumns.ToJson(stage.busy))},
               {"idle", known(kChangeColumns.ToJson(stage.idle))},
               {"between", stage.between ? kChangeColumns.ToJson(*stage.between) : Json()},
               {"categories", kCategoryChangeColumns.ToJson(stage.categories, has_verdicts, reader)},
               {"roles", kRoleChangeColumns.ToJson(stage.roles, has_verdicts, reader)},
               {"kernels", kKernelChangeColumns.ToJson(stage.kernels, has_verdicts, reader)},
               {"operators", kOperatorChangeColumns.ToJson(stage.operators, has_verdicts, reader)},
               {"loads", kLoadChangeColumns.ToJson(stage.loads, has_verdicts, reader)}};
  if (reader == JsonFor::kPage) json["times"] = kTimeChangeColumns.ToJson(TimeChanges(stage), has_verdicts, reader);
  return json;
}

}  // namespace

Json ToJson(const diff::Result& result, const diff::Both<std::string>& paths, JsonFor reader) {
  const auto side_json = [&](int side) {
    const runs::Identity& id = result.shown[side];
    return Json{{"path", paths[side]},      {"engine", OrNull(id.engine)},      {"device", OrNull(id.device)},
                {"rank", id.rank},          {"ranks", result.rank_count[side]}, {"runs", result.run_count[side]},
                {"synthetic", id.synthetic}};
  };
  const bool arguments = result.has_arguments.before && result.has_arguments.after;
  return {{"schema", "stepscope.diff/1"},
          {"before", side_json(0)},
          {"after", side_json(1)},
          {"gate", GateJson(result.gate)},
          {"stages", JsonArray(result.stages, [&](auto& stage) { return StageChangeJson(stage, reader); })},
          {"ranks", kRankChangeColumns.ToJson(result.ranks, true, reader)},
          {"server_args", arguments ? kArgumentColumns.ToJson(result.arguments, {}, reader) : Json()},
          {"caveats", result.caveats},
          {"warnings", stepscope::ToJson(result.warnings)}};
}

}  // namespace stepscope::sections
