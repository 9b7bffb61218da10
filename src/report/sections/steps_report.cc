#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "report/sections/explain_sections.h"
#include "report/sections/head.h"

namespace stepscope::sections {
namespace {

constexpr std::size_t kStepsListedWhole = 24;
constexpr int kStepsListedOfEachStage = 5;
constexpr std::size_t kOutliersListed = 10;
constexpr std::size_t kCategoriesOfAStep = 3;

const Columns<steps::StageSummary> kStageSummaryColumns(
    "stages", {
                  {"stage", "Stage", kWord, [](auto& r) { return r.stage; }, kJson | kText},
                  {"steps", "Steps", kCount, [](auto& r) { return r.steps; }},
                  {"period_ns", "Period", kTime, [](auto& r) { return r.period; }},
                  {"p90_period_ns", "p90", kTime, [](auto& r) { return r.p90_period; }},
                  {"max_period_ns", "Longest", kTime, [](auto& r) { return r.longest_period; }},
                  {"median_span_ns", "Span", kTime, [](auto& r) { return r.median_span; }},
                  {"p90_span_ns", [](auto& r) { return r.p90_span; }},
                  {"p99_span_ns", [](auto& r) { return r.p99_span; }},
                  {"max_span_ns", [](auto& r) { return r.longest_span; }},
                  {"median_busy_ns", "Busy", kTime, [](auto& r) { return r.median_busy; }},
                  {"outliers", [](auto& r) { return r.outliers; }},
                  {"outlier_count", "Outliers", kCount, [](auto& r) { return r.outliers.size(); }, kShown},
                  {"by_category", "Time by category", kProse,
                   [](auto& r) { return OrNull(DescribeCategories(r.mean_categories)); }, kText},
              });

std::string StageOfStep(const steps::StepRow& step) {
  return fmt::format("{}{}", step.load.speculative ? "speculative " : "", EnumName(step.load.stage));
}

std::string RangeOfStep(const steps::StepRow& step, const steps::Steps& steps) {
  const auto milliseconds = [&](Nanos time) { return Share(time - steps.origin, kMillisecond); };
  return fmt::format("{:.3f} to {:.3f}", milliseconds(step.start), milliseconds(step.end));
}

Json OutlierRatio(const steps::StepRow& step) { return step.outlier_ratio > 0 ? Json(step.outlier_ratio) : Json(); }

std::string DescribeStepTime(const steps::StepRow& step) {
  const std::string outlier =
      step.outlier_ratio > 0 ? fmt::format("OUTLIER, {:.1f} times the median: ", step.outlier_ratio) : "";
  return outlier + DescribeCategories(step.categories, kCategoriesOfAStep);
}

// The page shows one stage at a time and draws the categories as a chart, so those two columns are only in the text.
const Columns<steps::StepRow, steps::Steps> kStepColumns(
    "steps",
    {
        {"index", "Step", kCount, [](auto& r, auto& all) { return &r - all.steps.data(); }},
        {"stage", [](auto& r) { return r.load.stage; }},
        {"speculative", [](auto& r) { return r.load.speculative; }},
        {"full_stage", "Stage", kWord, [](auto& r) { return StageOfStep(r); }, kText},
        {"batch", "Batch", kCount, [](auto& r) { return r.load.batch; }},
        {"tokens", "Tokens", kCount, [](auto& r) { return r.load.tokens; }},
        {"period_ns", "Period", kTime, [](auto& r) { return r.period; }},
        {"span_ns", "Span", kTime, [](auto& r) { return r.span; }, kJson | kPage},
        {"busy_ns", "Busy", kTime, [](auto& r) { return r.busy; }},
        {"gaps_ns", "Gaps inside", kTime, [](auto& r) { return r.idle.total(); }, kPage},
        {"gap_ns", "Gap before", kTime, [](auto& r) { return r.idle_before.total(); }, kShown},
        {"start_ns", [](auto& r) { return r.start; }},
        {"end_ns", [](auto& r) { return r.end; }},
        {"range", "Range (ms)", kDigits, [](auto& r, auto& all) { return RangeOfStep(r, all); }, kText},
        {"events", "Events", kCount, [](auto& r) { return r.events; }, kJson | kPage},
        {"categories", [](auto& r) { return CategoriesJson(r.categories); }},
        {"by_category", "Time by category", kProse, [](auto& r) { return OrNull(DescribeStepTime(r)); }, kText},
        {"idle", [](auto& r) { return ToJson(r.idle); }},
        {"idle_before", [](auto& r) { return ToJson(r.idle_before); }},
        {"outlier_ratio", "Over the median", kRatio, [](auto& r) { return OutlierRatio(r); }, kJson | kPage},
    });

std::vector<const steps::StepRow*> ChooseSteps(const steps::Steps& steps, bool all) {
  std::vector<bool> chosen(steps.steps.size(), all || steps.steps.size() <= kStepsListedWhole);
  std::map<timeline::Stage, int> seen;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    if (seen[steps.steps[i].load.stage]++ < kStepsListedOfEachStage) chosen[i] = true;
  }
  for (const steps::StageSummary& stage : steps.stages) {
    for (std::size_t i = 0; i < std::min(kOutliersListed, stage.outliers.size()); ++i) chosen[stage.outliers[i]] = true;
  }
  std::vector<const steps::StepRow*> rows;
  for (std::size_t i = 0; i < chosen.size(); ++i) {
    if (chosen[i]) rows.push_back(&steps.steps[i]);
  }
  return rows;
}

}  // namespace

Json StepsJson(const steps::Steps& steps, JsonFor reader) {
  const bool known = steps.has_steps();
  return {{"origin_ns", steps.origin},
          {"steps", known ? kStepColumns.ToJson(steps.steps, steps, reader) : Json::array()},
          {"stages", known ? kStageSummaryColumns.ToJson(steps.stages, {}, reader) : Json::array()}};
}

void Append(render::Document& document, const steps::Steps& steps, bool all) {
  document.emplace_back(render::Heading{3, "Steps"});
  if (!steps.has_steps() || steps.steps.empty())
    return AppendParagraph(document, "Not known: no steps were found in the trace.");
  const std::vector<const steps::StepRow*> chosen = ChooseSteps(steps, all);
  const std::size_t rest = steps.steps.size() - chosen.size();
  document.emplace_back(kStageSummaryColumns.ToTable(steps.stages));
  document.emplace_back(kStepColumns.ToTable(chosen, steps));
  AppendParagraph(
      document, fmt::format("Times are measured on the {}. Ranges count from the start of the trace, as in Perfetto.{}",
                            steps.on_host ? "host" : "device",
                            rest == 0 ? "" : fmt::format(" --min-share 0 lists the other {} steps.", rest)));
}

}  // namespace stepscope::sections
