#include "serving/tune/predictions.h"

#include <cmath>

#include "base/core/statistics.h"
#include "serving/bench/bench_result.h"

namespace stepscope::tune {
namespace {

using enum render::CellKind;
using enum render::ColumnFlags;

std::optional<Nanos> MeanTail(const Trial& trial, bench::Point load, const char* field) {
  std::vector<double> values;
  for (const Launch& launch : trial.launches) {
    const Measurement* run = launch.status == Status::kOk ? launch.At(load) : nullptr;
    if (run == nullptr) continue;
    if (const std::optional<double> value = NumberAt(Member(run->fields, "requests"), field)) values.push_back(*value);
  }
  return values.empty() ? std::nullopt : std::optional<Nanos>(std::llround(Mean(values)));
}

std::string TimeOrNotKnown(std::optional<Nanos> time) { return time ? FormatDuration(*time) : "not known"; }

}  // namespace

std::vector<PredictedFigure> PredictedFigures(const Result& result) {
  constexpr const char *kTtft = "p99_ttft_ns", *kTtftTitle = "TTFT";
  std::vector<PredictedFigure> rows;
  for (const Trial& trial : result.trials) {
    if (!trial.last.cause || trial.launches.empty()) continue;
    const Prediction& prediction = trial.last.prediction;
    const auto add = [&](const char* field, const char* title, const findings::TailBound& bound) {
      rows.push_back({&trial, field, title, prediction.load, bound.measured, bound.at_best,
                      MeanTail(trial, prediction.load, field)});
    };
    if (prediction.ttft) add(kTtft, kTtftTitle, *prediction.ttft);
    if (prediction.gap) add("p99_longest_gap_ns", "Worst gap", *prediction.gap);
    if (prediction.ttft || prediction.gap) continue;
    const Trial& base = result.trials[trial.base];
    const bench::Point load = base.BestLoad();
    // The launches of a version 1 folder have no analysis of their requests.
    if (const std::optional<Nanos> before = MeanTail(base, load, kTtft))
      rows.push_back({&trial, kTtft, kTtftTitle, load, before, std::nullopt, MeanTail(trial, load, kTtft)});
  }
  return rows;
}

const render::Columns<PredictedFigure> kPredictionColumns(
    "tune_predictions",
    {
        {"label", "Trial", kProse, [](auto& r) { return r.trial->Describe(); }},
        {"cause", [](auto& r) { return r.trial->last.cause; }},
        {"field", [](auto& r) { return std::string(r.field); }},
        {"title", "P99 of", kWord, [](auto& r) { return std::string(r.title); }, kShown},
        {"max_concurrency", [](auto& r) { return bench::IfPositive(r.load.concurrency); }},
        {"request_rate", [](auto& r) { return bench::IfPositive(r.load.rate); }},
        {"load", "Load", kWord, [](auto& r) { return OrNull(bench::Describe(r.load)); }, kShown | kUnlessEmpty},
        {"before_ns", "Before", kTime, [](auto& r) { return r.before; }},
        {"at_best_ns", [](auto& r) { return r.at_best; }},
        {"at_best_text", "At best", kDigits, [](auto& r) { return TimeOrNotKnown(r.at_best); }, kShown},
        {"measured_ns", [](auto& r) { return r.measured; }},
        {"measured_text", "Measured", kDigits, [](auto& r) { return TimeOrNotKnown(r.measured); }, kShown},
    });

std::optional<double> PredictedGain(const Trial& trial, const Result& result) {
  const Objective& objective = result.plan.objective;
  if (const std::optional<double> saved = trial.last.saved_share; saved && *saved < 1)
    return objective.Gain(1 / (1 - *saved));
  // A bound on the tail says nothing about any other objective.
  const Prediction& prediction = trial.last.prediction;
  if (!prediction.ttft || prediction.ttft->measured <= 0 || objective.field() != "p99_ttft_ms" ||
      prediction.load != result.trials[trial.base].BestLoad())
    return std::nullopt;
  return 1 - Share(prediction.ttft->at_best, prediction.ttft->measured);
}

}  // namespace stepscope::tune
