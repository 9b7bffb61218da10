#include "report/sections/diff_report.h"

#include <cmath>

namespace stepscope::sections {
namespace {

const char* DiffVerdictName(diff::Verdict verdict) {
  constexpr const char* kNames[] = {"too_few_steps", "within_noise", "slower", "faster"};
  return kNames[static_cast<int>(verdict)];
}

Json WithChange(Json json, const diff::Change& change) {
  json["before_ns"] = change.before;
  json["after_ns"] = change.after;
  json["delta_ns"] = change.delta();
  json["noise_ns"] = OrNull(change.noise);
  json["verdict"] = DiffVerdictName(change.verdict);
  return json;
}

Json KernelChangeJson(const diff::KernelChange& row) {
  constexpr const char* kFates[] = {"kept", "new", "vanished", "replaced"};
  Json json = WithChange({{"name", row.kernel.name}, {"label", row.kernel.label}}, row.time);
  json["status"] = kFates[static_cast<int>(row.fate)];
  json["replaces"] = JsonArray(row.replaces, [](const diff::Digest::Kernel& old) {
    return Json{{"name", old.name}, {"label", old.label}};
  });
  json["category"] = EnumName(row.kernel.category);
  json["module"] = OrNull(row.module);
  json["operator"] = OrNull(row.operation);
  json["before_launches"] = std::round(row.launches.before * 100) / 100;
  json["after_launches"] = std::round(row.launches.after * 100) / 100;
  return json;
}

Json LoadChangeJson(const diff::LoadChange& load) {
  const auto median = [&](int side) { return load.spans[side].empty() ? Json() : Json(load.step[side]); };
  return {{"batch", OrNull(load.batch)},
          {"tokens", OrNull(load.tokens)},
          {"speculative", load.speculative},
          {"before_step_ns", median(0)},
          {"after_step_ns", median(1)},
          {"noise_ns", OrNull(load.step.noise)},
          {"verdict", load.compared() ? DiffVerdictName(load.step.verdict) : "not_compared"},
          {"before_spans_ns", load.spans.before},
          {"after_spans_ns", load.spans.after}};
}

Json StageChangeJson(const diff::StageChange& stage) {
  const auto known = [&](const Json& value) { return stage.compared() ? value : Json(); };
  const auto category_json = [](const diff::CategoryChange& row) {
    return WithChange({{"category", EnumName(row.category)}}, row.time);
  };
  const auto operator_json = [](const diff::OperatorChange& row) {
    return WithChange({{"module", OrNull(row.module)}, {"operator", OrNull(row.operation)}}, row.time);
  };
  return {{"stage", EnumName(stage.stage)},
          {"before_step_ns", known(stage.median.before)},
          {"after_step_ns", known(stage.median.after)},
          {"change", known(stage.step.share())},
          {"verdict", stage.compared() ? DiffVerdictName(stage.step.verdict) : "not_compared"},
          {"summary", Headline(stage)},
          {"before_steps", stage.steps.before},
          {"after_steps", stage.steps.after},
          {"step", known(WithChange({}, stage.step))},
          {"busy", known(WithChange({}, stage.busy))},
          {"idle", known(WithChange({}, stage.idle))},
          {"between", stage.between ? WithChange({}, *stage.between) : Json()},
          {"categories", JsonArray(stage.categories, category_json)},
          {"kernels", JsonArray(stage.kernels, KernelChangeJson)},
          {"operators", JsonArray(stage.operators, operator_json)},
          {"loads", JsonArray(stage.loads, LoadChangeJson)}};
}

Json RankChangeJson(const diff::RankChange& row) {
  Json json = WithChange({{"rank", row.rank}, {"stage", EnumName(row.stage)}}, row.step);
  json["before_compute_ns"] = row.compute.before;
  json["after_compute_ns"] = row.compute.after;
  return json;
}

Json DiffGateJson(const diff::Gate& gate) {
  constexpr const char* kStates[] = {"passed", "failed", "not_judged"};
  return {{"fail_above", gate.bar}, {"state", kStates[static_cast<int>(gate.state)]}, {"message", gate.message}};
}

}  // namespace

Json ToJson(const diff::Result& result, const diff::Both<std::string>& paths) {
  const auto side_json = [&](int side) {
    const runs::Identity& id = result.shown[side];
    return Json{{"path", paths[side]}, {"engine", OrNull(id.engine)},      {"device", OrNull(id.device)},
                {"rank", id.rank},     {"ranks", result.rank_count[side]}, {"synthetic", id.synthetic}};
  };
  const auto argument_json = [](const diff::ArgumentChange& row) {
    return Json{{"key", row.key}, {"before", OrNull(row.value.before)}, {"after", OrNull(row.value.after)}};
  };
  const bool arguments = result.has_arguments.before && result.has_arguments.after;
  return {{"schema", "stepscope.diff/1"},
          {"before", side_json(0)},
          {"after", side_json(1)},
          {"gate", result.gate ? DiffGateJson(*result.gate) : Json()},
          {"stages", JsonArray(result.stages, StageChangeJson)},
          {"ranks", JsonArray(result.ranks, RankChangeJson)},
          {"server_args", arguments ? JsonArray(result.arguments, argument_json) : Json()},
          {"caveats", result.caveats},
          {"warnings", stepscope::ToJson(result.warnings)}};
}

}  // namespace stepscope::sections
