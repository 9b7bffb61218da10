#include "report/sections/steps_report.h"

#include <fmt/core.h>

#include <map>

#include "report/sections/head.h"
#include "report/sections/idle_report.h"

namespace stepscope::sections {
namespace {

constexpr std::size_t kStepsListedWhole = 24;
constexpr int kStepsListedOfEachStage = 5;
constexpr std::size_t kOutliersListed = 10;

std::string CountOrDash(std::optional<std::int64_t> count) { return count ? std::to_string(*count) : "-"; }

render::Table StageSummaryTable(const steps::Steps& steps) {
  using render::Column;
  render::Table table{{{"Stage"},
                       {"Steps", Column::kNumber},
                       {"Median", Column::kNumber},
                       {"p90", Column::kNumber},
                       {"Longest", Column::kNumber},
                       {"Busy", Column::kNumber},
                       {"Outliers", Column::kNumber},
                       {"Time by category", Column::kProse}}};
  for (const steps::StageSummary& stage : steps.stages) {
    table.rows.push_back({std::string(EnumName(stage.stage)), std::to_string(stage.steps),
                          FormatDuration(stage.median_span), FormatDuration(stage.p90_span),
                          FormatDuration(stage.longest_span), FormatDuration(stage.median_busy),
                          std::to_string(stage.outliers.size()), OrDash(DescribeCategories(stage.mean_categories))});
  }
  return table;
}

std::vector<bool> ChooseSteps(const steps::Steps& steps, bool all) {
  std::vector<bool> chosen(steps.steps.size(), all || steps.steps.size() <= kStepsListedWhole);
  std::map<timeline::Stage, int> seen;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    if (seen[steps.steps[i].load.stage]++ < kStepsListedOfEachStage) chosen[i] = true;
  }
  for (const steps::StageSummary& stage : steps.stages) {
    for (std::size_t i = 0; i < std::min(kOutliersListed, stage.outliers.size()); ++i) chosen[stage.outliers[i]] = true;
  }
  return chosen;
}

}  // namespace

Json StepsJson(const steps::Steps& steps) {
  const bool known = steps.source != timeline::StepSource::kNone;
  const auto step_json = [&](const steps::StepRow& step) {
    return Json{{"index", &step - steps.steps.data()},
                {"stage", EnumName(step.load.stage)},
                {"speculative", step.load.speculative},
                {"batch", OrNull(step.load.batch)},
                {"tokens", OrNull(step.load.tokens)},
                {"span_ns", step.span},
                {"busy_ns", step.busy},
                {"start_ns", step.start},
                {"end_ns", step.end},
                {"events", step.events},
                {"categories", CategoriesJson(step.categories)},
                {"idle", ToJson(step.idle)},
                {"idle_before", ToJson(step.idle_before)},
                {"outlier_ratio", step.outlier_ratio > 0 ? Json(step.outlier_ratio) : Json()}};
  };
  const auto stage_json = [](const steps::StageSummary& stage) {
    return Json{{"stage", EnumName(stage.stage)},      {"steps", stage.steps},
                {"median_span_ns", stage.median_span}, {"p90_span_ns", stage.p90_span},
                {"p99_span_ns", stage.p99_span},       {"max_span_ns", stage.longest_span},
                {"median_busy_ns", stage.median_busy}, {"outliers", stage.outliers}};
  };
  return {{"origin_ns", steps.origin},
          {"steps", known ? JsonArray(steps.steps, step_json) : Json::array()},
          {"stages", known ? JsonArray(steps.stages, stage_json) : Json::array()}};
}

void Append(render::Document& document, const steps::Steps& steps, bool all) {
  using render::Column;
  document.emplace_back(render::Heading{3, "Steps"});
  if (steps.source == timeline::StepSource::kNone || steps.steps.empty()) {
    document.emplace_back(render::Paragraph{"Not known: no steps could be told apart."});
    return;
  }
  document.emplace_back(StageSummaryTable(steps));
  render::Table table{{{"Step", Column::kNumber},
                       {"Stage"},
                       {"Batch", Column::kNumber},
                       {"Tokens", Column::kNumber},
                       {"Span", Column::kNumber},
                       {"Busy", Column::kNumber},
                       {"Gap before", Column::kNumber},
                       {"Range (ms)", Column::kNumber},
                       {"Time by category", Column::kProse}}};
  const std::vector<bool> chosen = ChooseSteps(steps, all);
  const auto milliseconds = [&](Nanos time) { return static_cast<double>(time - steps.origin) / 1e6; };
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    const steps::StepRow& step = steps.steps[i];
    if (!chosen[i]) continue;
    const std::string outlier =
        step.outlier_ratio > 0 ? fmt::format("OUTLIER, {:.1f} times the median: ", step.outlier_ratio) : "";
    table.rows.push_back({std::to_string(i),
                          std::string(step.load.speculative ? "speculative " : "") += EnumName(step.load.stage),
                          CountOrDash(step.load.batch), CountOrDash(step.load.tokens), FormatDuration(step.span),
                          FormatDuration(step.busy), FormatDuration(step.idle_before.total()),
                          fmt::format("{:.3f} to {:.3f}", milliseconds(step.start), milliseconds(step.end)),
                          OrDash(outlier + DescribeCategories(step.categories, 3))});
  }
  const std::size_t rest = chosen.size() - table.rows.size();
  document.emplace_back(std::move(table));
  document.emplace_back(render::Paragraph{fmt::format(
      "Spans are on the {}. Ranges count from the trace's start, as in Perfetto.{}", steps.on_host ? "host" : "device",
      rest == 0 ? "" : fmt::format(" --min-share 0 lists the other {} steps.", rest))});
}

}  // namespace stepscope::sections
