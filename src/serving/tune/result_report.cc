#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>

#include "base/core/text.h"
#include "base/secrets/redactor.h"
#include "serving/bench/bench_result.h"
#include "serving/tune/predictions.h"
#include "serving/tune/report.h"
#include "serving/tune/result_tables.h"

namespace stepscope::tune {
namespace {

constexpr const char* kTrialsNote =
    "The search gain is a trial's gain over the configuration that it was built on. It includes noise, so rely only on "
    "the confirmed gain.";

// For a winner, this is the load at which its confirming launches most often did best.
bench::Point ChosenLoad(const Result& result) {
  if (!result.improved()) return result.chosen().BestLoad();
  std::map<bench::Point, int> counts;
  for (const Measurement* run : result.ConfirmingRuns(true)) ++counts[run->point()];
  return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
}

bool IsPerGpu(const Result& result) {
  return !result.plan.objective.is_latency() &&
         std::ranges::any_of(result.trials, [](const Trial& each) { return each.gpus() > 1; });
}

std::string DescribeVerdict(const Result& result) {
  const SearchSummary& summary = result.summary;
  const std::string best = result.trials[summary.best].Describe();
  const std::string pairs = FormatCount(summary.pairs, "pair") + " of fresh launches";
  const auto percent = [&](double ratio) { return FormatShare(result.plan.objective.Gain(ratio)); };
  const std::optional<Ratio>& ratio = summary.ratio;
  const std::string gain = !ratio
                               ? ""
                               : fmt::format("a gain of {} (95% interval {} to {}) over {}", percent(ratio->estimate),
                                             percent(ratio->low), percent(ratio->high), pairs);
  if (result.improved() && ratio) return fmt::format("Improved: {} gave {}.", best, gain);
  if (result.improved())
    return fmt::format("Improved: with {}, requests met the latency limits over {}. With the baseline, none did.", best,
                       pairs);
  if (summary.verdict == SearchVerdict::kNoGain) {
    if (ratio) return fmt::format("No gain: {} looked best, but gave {}. Keep your launch command.", best, gain);
    return result.trials.size() > 1
               ? "No gain: no trial beat the baseline. Keep your launch command."
               : "No gain: no finding or symptom suggested a change. Give your own with --vary or --try.";
  }
  const std::string resume = "To continue, run again with a larger --budget and the same --output-dir.";
  if (summary.best == kBaseline) return "Inconclusive: the budget ran out before a trial beat the baseline. " + resume;
  return fmt::format(
      "Inconclusive: {} looked best{}. {}", best,
      ratio ? " and gave " + gain + ", which is not enough to prove a gain" : ", but was not confirmed",
      summary.out_of_time ? resume : "Launches vary too much: use a quieter machine or more --num-prompts.");
}

std::vector<const Trial*> LaunchedTrials(const Result& result) {
  std::vector<const Trial*> launched;
  for (const Trial& trial : result.trials) {
    if (!trial.launches.empty()) launched.push_back(&trial);
  }
  return launched;
}

// A change counts as tried if it was launched on top of any trial.
std::vector<NotTried> AllNotTried(const Result& result) {
  const char* no_time =
      result.summary.pairs > 0 ? "the remaining time was reserved for confirming the best trial" : "the budget ran out";
  const char* reason = result.summary.out_of_time ? no_time : "a better configuration no longer needed it";
  std::set<std::string> listed;
  for (const Trial* trial : LaunchedTrials(result)) listed.insert(Describe(trial->last.change));
  std::vector<NotTried> rows;
  for (const Trial& trial : result.trials) {
    const std::string label = Describe(trial.last.change);
    if (!trial.change.empty() && listed.insert(label).second) rows.push_back({label, reason});
  }
  rows.insert(rows.end(), result.left_out.begin(), result.left_out.end());
  return rows;
}

render::Facts SearchFacts(const Result& result) {
  const Objective& objective = result.plan.objective;
  render::Facts facts{
      {{"Objective", objective.Describe() + (IsPerGpu(result) ? ", per GPU" : "")}, {"Workload", result.plan.load}}};
  const auto before = MeanValue(result.ConfirmingRuns(false)), after = MeanValue(result.ConfirmingRuns(true));
  if (result.improved() && before && after)
    facts.rows.emplace_back("Confirmed", objective.Format(*after) + ", against " + objective.Format(*before));
  if (const std::string load = bench::Describe(ChosenLoad(result)); !load.empty())
    facts.rows.emplace_back("Best load", load);
  const auto right = [](const Trial& trial) {
    return fmt::format("{} of {}", std::ranges::count(trial.answers(), '1'), trial.answers().size());
  };
  if (!result.chosen().answers().empty())
    facts.rows.emplace_back("Accuracy", right(result.chosen()) + " right" +
                                            (result.improved() ? ", against " + right(result.trials[kBaseline]) : ""));
  facts.rows.emplace_back("Search",
                          FormatCount(result.launches, "launch") + " in " + FormatLongDuration(result.duration));
  facts.rows.emplace_back("Folder", result.folder.string());
  return facts;
}

}  // namespace

Json ToJson(const Result& result, render::JsonFor reader) {
  const SearchSummary& summary = result.summary;
  const auto gain = [&](double Ratio::*end) {
    return summary.ratio ? Json(result.plan.objective.Gain((*summary.ratio).*end)) : Json();
  };
  const auto values = [&](bool of_best) {
    return JsonArray(result.ConfirmingRuns(of_best), [](const Measurement* run) { return run->value; });
  };
  const Json confirmation = {{"flags", WordsOf(result.trials[summary.best].change)},
                             {"baseline_values", values(false)},
                             {"values", values(true)}};
  const bench::Point load = ChosenLoad(result);
  const std::vector<const Measurement*> runs = result.trials[kBaseline].BestRuns(Purpose::kSearch);
  Json json = CommonFields("stepscope.tune/1", result.plan);
  json.update(
      {{"verdict", EnumName(summary.verdict)},
       {"summary", DescribeVerdict(result)},
       {"command", result.chosen().command},
       {"shell_line", server::ShellLine(result.chosen().command)},
       {"gain", {{"estimate", gain(&Ratio::estimate)}, {"low", gain(&Ratio::low)}, {"high", gain(&Ratio::high)}}},
       {"confirmation", summary.pairs == 0 ? Json() : confirmation},
       {"before_and_after", kConfirmedColumns.ToJson(ConfirmedFigures(result), {}, reader)},
       {"load",
        {{"max_concurrency", load.concurrency > 0 ? Json(load.concurrency) : Json()},
         {"request_rate", load.rate > 0 ? Json(load.rate) : Json()}}},
       {"goodput_slos_ms",
        runs.empty() || runs[0]->run.slo_limits_ms.empty() ? Json() : Json(runs[0]->run.slo_limits_ms)},
       {"per_gpu", IsPerGpu(result)},
       {"launches", result.launches},
       {"duration_ns", result.duration},
       {"folder", result.folder.string()},
       {"trials", kTrialColumns.ToJson(LaunchedTrials(result), result, reader)},
       {"predictions", kPredictionColumns.ToJson(PredictedFigures(result), {}, reader)},
       {"not_tried", kNotTriedColumns.ToJson(AllNotTried(result))},
       {"warnings", stepscope::ToJson(result.warnings)}});
  if (reader == render::JsonFor::kPage)
    json.update({{"trials_note", kTrialsNote}, {"predictions_note", kPredictionsNote}});
  return json;
}

render::Document ToDocument(const Result& result) {
  const std::string command = server::ShellLine(result.chosen().command);
  render::Document document = {render::Heading{1, "Stepscope tune"}, render::Paragraph{DescribeVerdict(result)}};
  // Other warnings go only to standard error, but without this one the verdict would mislead.
  for (const Warning& warning : result.warnings) {
    if (warning.code == "low_attainment") document.emplace_back(render::Paragraph{"Warning: " + warning.message});
  }
  document.emplace_back(render::Code{command});
  if (Contains(command, secrets::kRedacted))
    document.emplace_back(
        render::Paragraph{fmt::format("Replace {} with your key before you run it.", secrets::kRedacted)});
  document.emplace_back(SearchFacts(result));
  const auto add_table = [&](const char* title, const render::Table& table, const char* note = nullptr) {
    if (table.rows.empty()) return;
    document.insert(document.end(), {render::Heading{2, title}, table});
    if (note != nullptr) document.emplace_back(render::Paragraph{note});
  };
  add_table("Before and after", kConfirmedColumns.ToTable(ConfirmedFigures(result)),
            "These are the means of the confirming launches, each at its best load. Rates are for the whole server.");
  add_table("Trials", kTrialColumns.ToTable(LaunchedTrials(result), result), kTrialsNote);
  std::vector<const Trial*> suggested;
  render::NumberedList failures;
  for (const Trial* trial : LaunchedTrials(result)) {
    if (trial->last.source != Source::kUser) suggested.push_back(trial);
    if (const Launch* failure = trial->first_failure()) {
      const std::vector<std::string_view> lines = Split(failure->problem, '\n');
      failures.items.push_back(
          {fmt::format("{} (launch {})", trial->Describe(), failure->number), {lines.begin(), lines.end()}});
    }
  }
  add_table("Suggested changes", kReasonColumns.ToTable(suggested, result));
  add_table("Predicted and measured", kPredictionColumns.ToTable(PredictedFigures(result)), kPredictionsNote);
  if (!failures.items.empty()) document.insert(document.end(), {render::Heading{2, "Rejected"}, std::move(failures)});
  add_table("Not tried", kNotTriedColumns.ToTable(AllNotTried(result)));
  return document;
}

}  // namespace stepscope::tune
