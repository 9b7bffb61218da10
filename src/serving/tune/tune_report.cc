#include "serving/tune/tune_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/core/statistics.h"
#include "base/core/text.h"
#include "base/secrets/redactor.h"
#include "diagnosis/results/metrics.h"
#include "serving/bench/bench_result.h"
#include "serving/server/launch_line.h"
#include "serving/tune/moves.h"

namespace stepscope::tune {
namespace {

using render::Column;

std::optional<double> MeanValue(const std::vector<const Measurement*>& runs) {
  std::vector<double> values(runs.size());
  std::ranges::transform(runs, values.begin(), &Measurement::value);
  return values.empty() ? std::nullopt : std::optional(Mean(values));
}

// A result, read for its reports.
class Reading {
 public:
  explicit Reading(const Result& result)
      : result_(result), objective_(result.plan.objective), conclusion_(result.conclusion) {}

  // Of the best trial, or of the baseline against it.
  std::vector<const Measurement*> Confirming(bool of_best) const {
    const Trial &best = result_.trials[conclusion_.best], &baseline = result_.trials[kBaseline];
    std::vector<const Measurement*> runs =
        (of_best ? best : baseline).Bests(Purpose::kConfirm, (of_best ? baseline : best).command);
    runs.resize(std::min<std::size_t>(runs.size(), conclusion_.pairs));
    return runs;
  }

  // The chosen line's: the one that its launches most often did best at.
  bench::Point Load() const {
    std::map<bench::Point, int> counts;
    for (const Measurement* run : Confirming(true)) ++counts[run->point()];
    if (!result_.improved()) return result_.chosen().BestLoad();
    return std::ranges::max_element(counts, {}, [](const auto& entry) { return entry.second; })->first;
  }

  std::int64_t GpusOf(const Trial& trial) const { return trial.launches.empty() ? 0 : trial.launches.front().gpus; }
  bool PerGpu() const {
    return !objective_.is_latency() &&
           std::ranges::any_of(result_.trials, [&](const Trial& each) { return GpusOf(each) > 1; });
  }

  std::optional<double> SeenGain(int trial) const {
    const auto ratio = conclusion_.seen_ratios.find(trial);
    return ratio == conclusion_.seen_ratios.end() ? std::nullopt : std::optional(objective_.Gain(ratio->second));
  }
  std::optional<double> PredictedGain(const Trial& trial) const {
    const std::optional<double> saved = trial.last.saved_share;
    return saved && *saved < 1 ? std::optional(objective_.Gain(1 / (1 - *saved))) : std::nullopt;
  }

  std::string Summary() const {
    const std::string best = result_.trials[conclusion_.best].Describe();
    const std::optional<Ratio>& ratio = conclusion_.ratio;
    const std::string pairs = FormatCount(conclusion_.pairs, "pair") + " of fresh launches";
    const auto gain = [&](double of) { return FormatShare(objective_.Gain(of)); };
    const std::string figure = !ratio ? ""
                                      : fmt::format("a gain of {} (95% interval {} to {}) over {}",
                                                    gain(ratio->estimate), gain(ratio->low), gain(ratio->high), pairs);
    if (result_.improved() && !ratio)
      return fmt::format("Improved: with {} requests meet the limits, where the baseline met none, over {}.", best,
                         pairs);
    if (result_.improved()) return fmt::format("Improved: {} gave {}.", best, figure);
    const std::string more = "A larger --budget with the same --output-dir goes on from here.";
    if (conclusion_.verdict == Verdict::kNoGain) {
      if (ratio) return fmt::format("No gain: {} looked best, but gave {}. Keep your launch line.", best, figure);
      return result_.trials.size() > 1
                 ? "No gain: no trial beat the baseline. Keep your launch line."
                 : "No gain: no finding or symptom called for a change. Name your own with --vary or --try.";
    }
    if (conclusion_.best == kBaseline)
      return "Inconclusive: the budget ran out before a trial beat the baseline. " + more;
    return fmt::format("Inconclusive: {} looked best{}, which proves nothing. {}", best,
                       ratio ? " and gave " + figure : " and was not confirmed",
                       conclusion_.out_of_time
                           ? more
                           : "Launches differ too much here: use a quieter machine, or more --num-prompts.");
  }

 private:
  const Result& result_;
  const Objective& objective_;
  const Conclusion& conclusion_;
};

Json LaunchJson(const Launch& launch) {
  const auto run_json = [](const Measurement& run) {
    Json json = {{"value", run.value}};
    for (const char* field :
         {"max_concurrency", "request_rate", "completed", "failed", "request_throughput", "output_throughput",
          "slo_attainment", "median_ttft_ms", "p90_ttft_ms", "median_tpot_ms", "p90_tpot_ms", "median_e2e_latency_ms",
          "p90_e2e_latency_ms", "max_gap_ms", "offered_rate_missed"})
      json[field] = Member(run.fields, field);
    return json;
  };
  return {{"number", launch.number},
          {"purpose", EnumName(launch.purpose)},
          {"status", EnumName(launch.status)},
          {"duration_ns", Scaled(kSecond, launch.seconds)},
          {"value", launch.best() == nullptr ? Json() : Json(launch.best()->value)},
          {"runs", JsonArray(launch.runs, run_json)}};
}

Json CandidateJson(const engines::Change& change, const Candidate& last) {
  return {{"flags", WordsOf(change)},
          {"removed", change.remove},
          {"label", change.empty() ? "baseline" : Describe(change)},
          {"source", change.empty() ? Json() : Json(EnumName(last.source))},
          {"reason", OrNull(last.reason)}};
}

const Launch* Questioned(const Trial& trial) {
  const auto found = std::ranges::find_if(trial.launches, [](const Launch& each) { return !each.answers.empty(); });
  return found == trial.launches.end() ? nullptr : &*found;
}

std::string Score(const Trial& trial) {
  const Launch* launch = Questioned(trial);
  return launch == nullptr ? ""
                           : fmt::format("{} of {}", std::ranges::count(launch->answers, '1'), launch->answers.size());
}

Json TrialJson(const Result& result, int number) {
  const Reading reading(result);
  const Trial& trial = result.trials[number];
  const Launch* questioned = Questioned(trial);
  Json json = CandidateJson(trial.change, trial.last);
  json.update({{"status", EnumName(trial.status())},
               {"value", OrNull(MeanValue(trial.Bests(Purpose::kSearch)))},
               {"predicted_gain", OrNull(reading.PredictedGain(trial))},
               {"measured_gain", OrNull(reading.SeenGain(number))},
               {"problem", trial.fault() == nullptr ? Json() : Json(trial.fault()->problem)},
               {"accuracy", questioned == nullptr ? Json()
                                                  : Json(Share(std::ranges::count(questioned->answers, '1'),
                                                               std::ssize(questioned->answers)))},
               {"gpus", reading.GpusOf(trial) > 0 ? Json(reading.GpusOf(trial)) : Json()},
               {"command", trial.command},
               {"launches", JsonArray(trial.launches, LaunchJson)}});
  return json;
}

Json HeadJson(const char* schema, const Plan& plan) {
  return {{"schema", schema},
          {"engine", OrNull(plan.engine->id)},
          {"objective",
           {{"field", plan.objective.field()}, {"unit", plan.objective.unit()}, {"text", plan.objective.Describe()}}},
          {"workload", plan.load},
          {"budget_ns", plan.budget}};
}

std::vector<NotTried> AllNotTried(const Result& result) {
  std::vector<NotTried> rows;
  const auto was_tried = [&](const Trial& trial) {
    return std::ranges::any_of(result.trials, [&](const Trial& other) {
      return !other.launches.empty() && Describe(other.last.change) == Describe(trial.last.change);
    });
  };
  for (const Trial& trial : result.trials) {
    const NotTried row{Describe(trial.last.change), result.conclusion.out_of_time
                                                        ? "the budget ran out"
                                                        : "the better line no longer called for it"};
    if (!trial.change.empty() && !was_tried(trial) && std::ranges::count(rows, row) == 0) rows.push_back(row);
  }
  rows.insert(rows.end(), result.left_out.begin(), result.left_out.end());
  return rows;
}

// One figure of the confirming launches, as the mean of each side's.
struct BeforeAndAfter {
  std::string field, title, unit;
  double before = 0, after = 0;
};

// Empty unless the search has a winner.
std::vector<BeforeAndAfter> ConfirmedFigures(const Result& result) {
  static const BeforeAndAfter kShown[] = {{"output_throughput", "Output throughput", "tokens/s"},
                                          {"request_throughput", "Request throughput", "requests/s"},
                                          {"request_goodput", "Goodput", "requests/s"},
                                          {"slo_attainment", "Requests within the limits", "share"},
                                          {"median_ttft_ms", "TTFT, median", "ms"},
                                          {"p99_ttft_ms", "TTFT, p99", "ms"},
                                          {"median_tpot_ms", "TPOT, median", "ms"},
                                          {"p99_tpot_ms", "TPOT, p99", "ms"},
                                          {"p99_itl_ms", "Gap between tokens, p99", "ms"},
                                          {"p99_e2e_latency_ms", "End to end, p99", "ms"}};
  std::vector<BeforeAndAfter> rows;
  if (!result.improved()) return rows;
  for (BeforeAndAfter row : kShown) {
    const auto mean = [&](bool of_best) {
      std::vector<double> values;
      for (const Measurement* each : Reading(result).Confirming(of_best)) {
        if (const std::optional<double> value = results::FindMetric(row.field)->of(each->run)) values.push_back(*value);
      }
      return values.empty() ? std::nullopt : std::optional(Mean(values));
    };
    const std::optional<double> before = mean(false), after = mean(true);
    if (!before || !after) continue;
    row.before = *before;
    row.after = *after;
    rows.push_back(std::move(row));
  }
  return rows;
}

render::Table ConfirmedTable(const Result& result) {
  render::Table table{
      {{"Figure"}, {"Baseline", Column::kNumber}, {"Chosen", Column::kNumber}, {"Change", Column::kNumber}}};
  for (const BeforeAndAfter& row : ConfirmedFigures(result)) {
    const auto format = [&](double value) {
      if (row.unit == "ms") return FormatDuration(Scaled(kMillisecond, value));
      return row.unit == "share" ? FormatShare(value) : FormatFigure(value, row.unit);
    };
    table.rows.push_back({row.title, format(row.before), format(row.after),
                          row.before > 0 ? FormatChange(row.after / row.before - 1) : "-"});
  }
  return table;
}

std::string ChangeOrDash(std::optional<double> share) { return share ? FormatChange(*share) : "-"; }

render::Table TrialTable(const Result& result) {
  const Reading reading(result);
  render::Table table{{{"Trial", Column::kProse},
                       {"Status"},
                       {"Launches", Column::kNumber},
                       {"Value", Column::kNumber},
                       {"Seen", Column::kNumber},
                       {"Load"},
                       {"Worst gap", Column::kNumber}}};
  for (int number = 0; const Trial& trial : result.trials) {
    const std::vector<const Measurement*> runs = trial.Bests(Purpose::kSearch);
    const std::optional<double> value = MeanValue(runs), seen = reading.SeenGain(number++);
    if (trial.launches.empty()) continue;
    double gap_ms = 0;
    for (const Measurement* each : runs) gap_ms = std::max(gap_ms, each->run.longest_gap_ms.value_or(0));
    const std::string load = value ? bench::Describe(trial.BestLoad()) : "";
    table.rows.push_back({trial.Describe(), Replaced(EnumName(trial.status()), "_", " "),
                          std::to_string(trial.launches.size()), value ? result.plan.objective.Format(*value) : "-",
                          ChangeOrDash(seen), load.empty() ? "-" : load,
                          gap_ms > 0 ? FormatDuration(Scaled(kMillisecond, gap_ms)) : "-"});
  }
  return table;
}

void AddReasons(const Result& result, render::Document& document) {
  const Reading reading(result);
  render::Table why{{{"Change", Column::kProse},
                     {"Why it was tried", Column::kProse},
                     {"Predicted", Column::kNumber},
                     {"Seen", Column::kNumber}}};
  render::NumberedList faults;
  for (int number = 0; number < std::ssize(result.trials); ++number) {
    const Trial& trial = result.trials[number];
    if (!trial.launches.empty() && trial.last.source != Source::kUser)
      why.rows.push_back({Describe(trial.last.change), trial.last.reason, ChangeOrDash(reading.PredictedGain(trial)),
                          ChangeOrDash(reading.SeenGain(number))});
    if (const Launch* fault = trial.fault()) {
      const std::vector<std::string_view> lines = Split(fault->problem, '\n');
      faults.items.push_back(
          {fmt::format("{} (launch {})", trial.Describe(), fault->number), {lines.begin(), lines.end()}});
    }
  }
  if (!why.rows.empty()) document.insert(document.end(), {render::Heading{2, "Predicted and seen"}, std::move(why)});
  if (!faults.items.empty()) document.insert(document.end(), {render::Heading{2, "Ruled out"}, std::move(faults)});
  render::Table left{{{"Change", Column::kProse}, {"Why not", Column::kProse}}};
  for (const auto& [change, reason] : AllNotTried(result)) left.rows.push_back({change, reason});
  if (!left.rows.empty()) document.insert(document.end(), {render::Heading{2, "Not tried"}, std::move(left)});
}

std::vector<const engines::Move*> PlannedMoves(const Plan& plan) {
  std::vector<const engines::Move*> moves;
  const server::LaunchLine line(plan.command, plan.engine);
  for (const engines::Move& move : plan.engine->tuning.moves) {
    if (plan.trials.empty() && (!move.lossy || plan.allow_lossy) && move.held_back.empty() &&
        (!move.drop || line.Flag(server::NamesOfFlag(move.flag, *plan.engine))))
      moves.push_back(&move);
  }
  return moves;
}

}  // namespace

Json ToJson(const Plan& plan) {
  Json json = HeadJson("stepscope.tune_plan/1", plan);
  json.update({{"command", plan.command},
               {"searches_load", plan.searches_load},
               {"profiles", plan.profiles},
               {"questions", plan.questions},
               {"candidates", JsonArray(plan.trials,
                                        [](const Trial& trial) {
                                          return Json{{"flags", WordsOf(trial.change)}, {"command", trial.command}};
                                        })},
               {"moves", JsonArray(PlannedMoves(plan),
                                   [](const engines::Move* move) {
                                     return Json{{"change", Describe(*move)},
                                                 {"symptoms", JsonArray(move->symptoms, EnumName<engines::Symptom>)}};
                                   })},
               {"warnings", stepscope::ToJson(plan.warnings)}});
  return json;
}

render::Document ToDocument(const Plan& plan) {
  render::Document document = {
      render::Heading{1, "Stepscope tune: the plan"},
      render::Facts{{{"Objective", plan.objective.Describe()},
                     {"Load", plan.load},
                     {"Budget", FormatLongDuration(plan.budget)},
                     {"Accuracy", plan.questions > 0 ? FormatCount(plan.questions, "question") +
                                                           ", for the baseline and each possible winner"
                                                     : "not checked"}}},
      render::Heading{2, "Baseline"}, render::Code{server::ShellLine(plan.command)}, render::Heading{2, "Candidates"}};
  if (plan.trials.empty() && plan.profiles)
    document.emplace_back(render::Paragraph{"The changes of the findings in a profile of the baseline."});
  for (const Trial& trial : plan.trials) document.emplace_back(render::Code{server::ShellLine(trial.command)});
  render::Table moves{{{"Change", Column::kProse}, {"Tried where", Column::kProse}}};
  for (const engines::Move* move : PlannedMoves(plan)) {
    std::vector<std::string> symptoms(move->symptoms.size());
    std::ranges::transform(move->symptoms, symptoms.begin(), [](engines::Symptom each) {
      return each == engines::Symptom::kAlways ? "always" : Describe(each);
    });
    moves.rows.push_back({Describe(*move), Join(symptoms, ", or ")});
  }
  if (!moves.rows.empty()) document.emplace_back(std::move(moves));
  document.emplace_back(render::Paragraph{fmt::format(
      "Each candidate gets a launch, and the others are tried on top of one that wins. The winner is then "
      "confirmed on at least {} pairs of fresh launches, or on two if it is twice as good. Nothing was launched.",
      kFewestPairs)});
  return document;
}

Json ToJson(const Result& result) {
  const Reading reading(result);
  const Conclusion& conclusion = result.conclusion;
  const Objective& objective = result.plan.objective;
  const auto gain = [&](double Ratio::*end) {
    return conclusion.ratio ? Json(objective.Gain((*conclusion.ratio).*end)) : Json();
  };
  const auto values = [&](bool of_best) {
    return JsonArray(reading.Confirming(of_best), [](const Measurement* run) { return run->value; });
  };
  const bench::Point load = reading.Load();
  Json trials = Json::array(), limits;
  for (int number = 0; number < std::ssize(result.trials); ++number) {
    if (!result.trials[number].launches.empty()) trials.push_back(TrialJson(result, number));
  }
  for (const Measurement* run : result.trials[kBaseline].Bests(Purpose::kSearch))
    limits = Member(run->fields, "goodput_slos_ms");
  Json json = HeadJson("stepscope.tune/1", result.plan);
  json.update(
      {{"verdict", EnumName(conclusion.verdict)},
       {"summary", reading.Summary()},
       {"command", result.chosen().command},
       {"shell_line", server::ShellLine(result.chosen().command)},
       {"gain", {{"estimate", gain(&Ratio::estimate)}, {"low", gain(&Ratio::low)}, {"high", gain(&Ratio::high)}}},
       {"confirmation", conclusion.pairs == 0 ? Json()
                                              : Json{{"flags", WordsOf(result.trials[conclusion.best].change)},
                                                     {"baseline_values", values(false)},
                                                     {"values", values(true)}}},
       {"before_and_after", JsonArray(ConfirmedFigures(result),
                                      [](const BeforeAndAfter& row) {
                                        return Json{{"field", row.field},
                                                    {"title", row.title},
                                                    {"unit", row.unit},
                                                    {"before", row.before},
                                                    {"after", row.after}};
                                      })},
       {"load",
        {{"max_concurrency", load.concurrency > 0 ? Json(load.concurrency) : Json()},
         {"request_rate", load.rate > 0 ? Json(load.rate) : Json()}}},
       {"goodput_slos_ms", limits},
       {"per_gpu", reading.PerGpu()},
       {"launches", result.launches},
       {"duration_ns", result.duration},
       {"folder", result.folder.string()},
       {"trials", std::move(trials)},
       {"not_tried", JsonArray(AllNotTried(result),
                               [](const NotTried& row) {
                                 return Json{{"label", row.label}, {"reason", row.reason}};
                               })},
       {"warnings", stepscope::ToJson(result.warnings)}});
  return json;
}

render::Document ToDocument(const Result& result) {
  const Reading reading(result);
  const Objective& objective = result.plan.objective;
  render::Facts facts{{{"Objective", objective.Describe() + (reading.PerGpu() ? ", for each GPU" : "")},
                       {"Workload", result.plan.load}}};
  const std::optional<double> before = MeanValue(reading.Confirming(false)),
                              after = MeanValue(reading.Confirming(true));
  if (result.improved() && before && after)
    facts.rows.emplace_back("Confirmed",
                            fmt::format("{}, from {}", objective.Format(*after), objective.Format(*before)));
  if (const std::string load = bench::Describe(reading.Load()); !load.empty())
    facts.rows.emplace_back("Best load", load);
  if (const std::string score = Score(result.chosen()); !score.empty())
    facts.rows.emplace_back(
        "Accuracy", score + (result.improved() ? " right, against " + Score(result.trials[kBaseline]) : " right"));
  facts.rows.emplace_back(
      "Search", fmt::format("{} in {}", FormatCount(result.launches, "launch"), FormatLongDuration(result.duration)));
  facts.rows.emplace_back("Folder", result.folder.string());
  render::Document document = {render::Heading{1, "Stepscope tune"}, render::Paragraph{reading.Summary()},
                               render::Code{server::ShellLine(result.chosen().command)}};
  if (Contains(Join(result.chosen().command, " "), secrets::kRedacted))
    document.emplace_back(
        render::Paragraph{fmt::format("Put your key in the place of {} before you run it.", secrets::kRedacted)});
  document.emplace_back(std::move(facts));
  if (result.improved()) {
    document.insert(document.end(), {render::Heading{2, "Before and after"}, ConfirmedTable(result),
                                     render::Paragraph{"These are the means of the confirming launches, each at its "
                                                       "best load. Rates are those of the whole server."}});
  }
  if (!result.trials[kBaseline].launches.empty()) {
    document.insert(document.end(),
                    {render::Heading{2, "Trials"}, TrialTable(result),
                     render::Paragraph{"Seen is the gain over the line that a trial was built on, in the search. "
                                       "Chance is in it: only the confirmed gain counts."}});
  }
  AddReasons(result, document);
  return document;
}

}  // namespace stepscope::tune
