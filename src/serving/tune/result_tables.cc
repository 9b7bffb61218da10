#include "serving/tune/result_tables.h"

#include <algorithm>

#include "base/core/statistics.h"
#include "base/core/text.h"
#include "serving/bench/bench_result.h"
#include "serving/tune/predictions.h"

namespace stepscope::tune {
namespace {

using enum render::CellKind;
using enum render::ColumnFlags;
using render::Columns;

// Averages over the runs for which `get` has a value.
std::optional<double> MeanOver(const std::vector<const Measurement*>& runs, const auto& get) {
  std::vector<double> values;
  for (const Measurement* each : runs) {
    if (const std::optional<double> value = get(*each)) values.push_back(*value);
  }
  return values.empty() ? std::nullopt : std::optional(Mean(values));
}

std::optional<double> SearchValue(const Trial& trial) { return MeanValue(trial.BestRuns(Purpose::kSearch)); }

Json SearchValueText(const Trial& trial, const Result& result) {
  const std::optional<double> value = SearchValue(trial);
  return value ? Json(result.plan.objective.Format(*value)) : Json();
}

std::optional<double> MeasuredGain(const Trial& trial, const Result& result) {
  const auto ratio = result.summary.search_ratios.find(static_cast<int>(&trial - result.trials.data()));
  if (ratio == result.summary.search_ratios.end()) return std::nullopt;
  return result.plan.objective.Gain(ratio->second);
}

Json LongestGap(const Trial& trial) {
  double gap_ms = 0;
  for (const Measurement* each : trial.BestRuns(Purpose::kSearch))
    gap_ms = std::max(gap_ms, each->run.longest_gap_ms.value_or(0));
  return gap_ms > 0 ? Json(Scaled(kMillisecond, gap_ms)) : Json();
}

Json ShareCorrect(const std::string& answers) {
  return answers.empty() ? Json() : Json(Share(std::ranges::count(answers, '1'), std::ssize(answers)));
}

std::string FormatInUnit(double value, const std::string& unit) {
  if (unit == "ms") return FormatDuration(Scaled(kMillisecond, value));
  return unit == "share" ? FormatShare(value) : FormatFigure(value, unit);
}

Json RunJson(const Measurement& each) {
  const results::Run& run = each.run;
  return {{"value", each.value},
          {"max_concurrency", OrNull(run.max_concurrency)},
          {"request_rate", OrNull(run.request_rate)},
          {"completed", OrNull(run.completed)},
          {"failed", OrNull(run.failed)},
          {"request_throughput", OrNull(run.request_throughput)},
          {"output_throughput", OrNull(run.output_throughput)},
          {"slo_attainment", OrNull(run.slo_attainment)},
          {"median_ttft_ms", OrNull(run.ttft.median)},
          {"p90_ttft_ms", OrNull(run.ttft.p90)},
          {"median_tpot_ms", OrNull(run.tpot.median)},
          {"p90_tpot_ms", OrNull(run.tpot.p90)},
          {"median_e2e_latency_ms", OrNull(run.e2e.median)},
          {"p90_e2e_latency_ms", OrNull(run.e2e.p90)},
          {"max_gap_ms", OrNull(run.longest_gap_ms)},
          // results::Run cannot say that no rate was offered, which is null here.
          {"offered_rate_missed", Member(each.fields, "offered_rate_missed")}};
}

const Columns<Launch> kLaunchColumns(
    "tune_launches",
    {
        {"number", "Launch", kCount, [](auto& r) { return r.number; }},
        {"purpose", "Purpose", kWord, [](auto& r) { return r.purpose; }},
        {"status", "Status", kWord, [](auto& r) { return r.status; }},
        {"duration_ns", "Duration", kTime, [](auto& r) { return Scaled(kSecond, r.seconds); }},
        {"value", "Value", kRate, [](auto& r) { return r.best() == nullptr ? Json() : Json(r.best()->value); }},
        {"runs", [](auto& r) { return JsonArray(r.runs, RunJson); }},
    });

}  // namespace

// The page sorts "value" as a number and adds its unit itself, so text has a column of its own.
const Columns<Trial, Result> kTrialColumns(
    "tune_trials",
    {
        {"flags", [](auto& r) { return WordsOf(r.change); }},
        {"removed", [](auto& r) { return r.change.remove; }},
        {"label", "Trial", kProse, [](auto& r) { return r.Describe(); }},
        {"source", [](auto& r) { return r.change.empty() ? std::nullopt : std::optional(r.last.source); }},
        {"reason", "Why it was tried", kProse, [](auto& r) { return OrNull(r.last.reason); }, kJson | kPage,
         "accuracy"},
        {"cause", [](auto& r) { return r.last.cause; }},
        {"status", [](auto& r) { return r.status(); }},
        {"status_text", "Status", kWord, [](auto& r) { return Replaced(EnumName(r.status()), "_", " "); }, kShown},
        {"launch_count", "Launches", kCount, [](auto& r) { return r.launches.size(); }, kShown},
        {"value", "Search value", kRate, [](auto& r) { return SearchValue(r); }, kJson | kPage},
        {"value_text", "Search value", kDigits, [](auto& r, auto& result) { return SearchValueText(r, result); },
         kText},
        {"predicted_gain", "Predicted", kGrowth, [](auto& r, auto& result) { return PredictedGain(r, result); },
         kJson | kPage},
        {"measured_gain", "Search gain", kGrowth, [](auto& r, auto& result) { return MeasuredGain(r, result); }},
        {"best_load", "Best load", kWord,
         [](auto& r) { return OrNull(SearchValue(r) ? bench::Describe(r.BestLoad()) : ""); }, kShown},
        {"longest_gap_ns", "Longest gap", kTime, [](auto& r) { return LongestGap(r); }, kShown},
        {"problem", [](auto& r) { return r.first_failure() == nullptr ? Json() : Json(r.first_failure()->problem); }},
        {"accuracy", "Accuracy", kShare, [](auto& r) { return ShareCorrect(r.answers()); }, kJson | kPage},
        {"gpus", [](auto& r) { return r.gpus() > 0 ? Json(r.gpus()) : Json(); }},
        {"command", [](auto& r) { return r.command; }},
        {"launches", [](auto& r) { return kLaunchColumns.ToJson(r.launches); }},
    });

// A terminal is too narrow for these columns of the trials, so text gives them a second table.
const Columns<Trial, Result> kReasonColumns(
    "", {
            {"change", "Change", kProse, [](auto& r) { return Describe(r.last.change); }},
            {"reason", "Why it was tried", kProse, [](auto& r) { return r.last.reason; }},
            {"predicted_gain", "Predicted", kGrowth, [](auto& r, auto& result) { return PredictedGain(r, result); },
             kText | kUnlessEmpty},
            {"measured_gain", "Search gain", kGrowth, [](auto& r, auto& result) { return MeasuredGain(r, result); }},
        });

const Columns<ConfirmedFigure> kConfirmedColumns(
    "tune_confirmed",
    {
        {"field", [](auto& r) { return r.field; }},
        {"title", "Figure", kWord, [](auto& r) { return r.title; }},
        {"unit", [](auto& r) { return r.unit; }},
        {"before", [](auto& r) { return r.before; }},
        {"after", [](auto& r) { return r.after; }},
        {"before_text", "Baseline", kDigits, [](auto& r) { return FormatInUnit(r.before, r.unit); }, kShown},
        {"after_text", "Chosen", kDigits, [](auto& r) { return FormatInUnit(r.after, r.unit); }, kShown},
        {"change", "Change", kGrowth, [](auto& r) { return r.before > 0 ? Json(r.after / r.before - 1) : Json(); },
         kShown},
    });

const Columns<NotTried> kNotTriedColumns("tune_not_tried",
                                         {
                                             {"label", "Change", kProse, [](auto& r) { return r.label; }},
                                             {"reason", "Why it was not tried", kProse,
                                              [](auto& r) { return r.reason; }},
                                         });

std::optional<double> MeanValue(const std::vector<const Measurement*>& runs) {
  return MeanOver(runs, [](const Measurement& each) { return each.value; });
}

std::vector<ConfirmedFigure> ConfirmedFigures(const Result& result) {
  std::vector<ConfirmedFigure> rows;
  if (!result.improved()) return rows;
  const auto add = [&](const char* field, const char* title, const char* unit, const auto& get) {
    const auto before = MeanOver(result.ConfirmingRuns(false), get), after = MeanOver(result.ConfirmingRuns(true), get);
    if (before && after) rows.push_back({field, title, unit, *before, *after});
  };
  add("output_throughput", "Output throughput", "tokens/s", [](auto& r) { return r.run.output_throughput; });
  add("request_throughput", "Request throughput", "requests/s", [](auto& r) { return r.run.request_throughput; });
  add("request_goodput", "Goodput", "requests/s", [](auto& r) { return r.run.request_goodput; });
  add("slo_attainment", "Requests within the limits", "share", [](auto& r) { return r.run.slo_attainment; });
  add("median_ttft_ms", "TTFT, median", "ms", [](auto& r) { return r.run.ttft.median; });
  add("p99_ttft_ms", "TTFT, p99", "ms", [](auto& r) { return r.run.ttft.p99; });
  add("median_tpot_ms", "TPOT, median", "ms", [](auto& r) { return r.run.tpot.median; });
  add("p99_tpot_ms", "TPOT, p99", "ms", [](auto& r) { return r.run.tpot.p99; });
  add("p99_itl_ms", "Gap between tokens, p99", "ms", [](auto& r) { return r.run.itl.p99; });
  add("p99_e2e_latency_ms", "End to end, p99", "ms", [](auto& r) { return r.run.e2e.p99; });
  return rows;
}

}  // namespace stepscope::tune
