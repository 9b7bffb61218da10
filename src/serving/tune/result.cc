#include "serving/tune/result.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "base/core/statistics.h"
#include "base/core/units.h"

namespace stepscope::tune {

const Launch* Trial::first_failure() const {
  const auto found = std::ranges::find_if(
      launches, [](const Launch& each) { return each.status != Status::kOk && each.purpose != Purpose::kProfile; });
  return found == launches.end() ? nullptr : &*found;
}

const Launch* Trial::First(Purpose purpose) const {
  const auto found = std::ranges::find(launches, purpose, &Launch::purpose);
  return found == launches.end() ? nullptr : &*found;
}

std::vector<const Measurement*> Trial::BestRuns(Purpose purpose, const std::vector<std::string>& reference) const {
  std::vector<const Measurement*> bests;
  for (const Launch& launch : launches) {
    if (launch.purpose == purpose && launch.reference == reference && launch.status != Status::kFailed &&
        launch.best() != nullptr)
      bests.push_back(launch.best());
  }
  return bests;
}

bench::Point Trial::BestLoad() const {
  std::map<bench::Point, std::vector<double>> scores;
  for (const Launch& launch : launches) {
    for (const Measurement& run : launch.runs) {
      if (launch.purpose == Purpose::kSearch && run.missed_rate() == launch.best()->missed_rate())
        scores[run.point()].push_back(run.score);
    }
  }
  return scores.empty()
             ? bench::Point()
             : std::ranges::max_element(scores, {}, [](const auto& entry) { return Mean(entry.second); })->first;
}

std::string Trial::answers() const {
  const auto found = std::ranges::find_if(launches, [](const Launch& each) { return !each.answers.empty(); });
  return found == launches.end() ? "" : found->answers;
}

std::vector<const Measurement*> Result::ConfirmingRuns(bool of_best) const {
  const Trial &own = trials[of_best ? summary.best : kBaseline], &other = trials[of_best ? kBaseline : summary.best];
  std::vector<const Measurement*> runs = own.BestRuns(Purpose::kConfirm, other.command);
  runs.resize(std::min<std::size_t>(runs.size(), summary.pairs));
  return runs;
}

void AddEvidenceWarnings(Result& result) {
  constexpr double kMinAttainment = 0.9;
  // With fewer right answers than this, a broken model could not be told from chance.
  constexpr int kMinRightAnswers = 10;
  const Objective& objective = result.plan.objective;
  const Trial& baseline = result.trials[kBaseline];
  const Purpose purpose = result.improved() ? Purpose::kConfirm : Purpose::kSearch;
  for (const Trial* trial : {&result.chosen(), &baseline}) {
    for (const Launch& launch : trial->launches) {
      for (const Warning& warning : launch.warnings) {
        // Only launches that version 0.1.0 stored have the warning prefix_cache.
        const bool is_irrelevant =
            warning.code == "prefix_cache" || (warning.code == "few_samples" && !objective.field().starts_with("p99"));
        if (launch.purpose == purpose && !is_irrelevant) WarnOnce(result.warnings, warning);
      }
    }
  }
  double met = 0, sent = 0;
  const server::Words reference = result.improved() ? baseline.command : server::Words();
  for (const Measurement* each : result.chosen().BestRuns(purpose, reference)) {
    met += each->run.slo_attainment.value_or(0) * each->requests();
    sent += each->requests();
  }
  if (objective.is_goodput() && met < kMinAttainment * sent) {
    WarnOnce(result.warnings,
             {"low_attainment", fmt::format("only {} of the requests met the latency limits at the chosen "
                                            "configuration's best load. Send less load, or relax --goodput.",
                                            FormatShare(met / sent))});
  }
  const std::string answers = result.improved() ? baseline.answers() : "";
  if (const auto right = std::ranges::count(answers, '1'); !answers.empty() && right < kMinRightAnswers) {
    WarnOnce(result.warnings, {"weak_accuracy_check",
                               fmt::format("the baseline got {} of {} questions right, too few to show a loss of "
                                           "accuracy. Give more --num-questions, or easier ones with --data-path.",
                                           right, answers.size())});
  }
}

}  // namespace stepscope::tune
