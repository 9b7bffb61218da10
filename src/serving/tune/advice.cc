#include "serving/tune/advice.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <iterator>
#include <utility>

namespace stepscope::tune {

std::vector<Candidate> AdviceOfRuns(const std::vector<bench::BenchRun>& runs, bench::Point best_load) {
  std::vector<std::pair<const findings::Finding*, bench::Point>> found;
  for (const bench::BenchRun& run : runs) {
    for (const findings::Finding& finding : run.analysis.findings) found.emplace_back(&finding, run.point());
  }
  // The findings at the best load keep their own order, which is by the time that they cost.
  std::ranges::stable_sort(found, std::greater(), [&](const auto& each) {
    return each.second == best_load ? INT64_MAX : each.first->requests.value_or(0);
  });
  std::vector<Candidate> advice;
  for (const auto& [finding, load] : found) {
    if (std::ranges::count(advice, std::optional(finding->kind), &Candidate::cause) > 0) continue;
    advice.push_back({.change = finding->change,
                      .source = Source::kFinding,
                      .reason = fmt::format("{} ({})", finding->title, EnumName(finding->kind)),
                      .lossy = finding->may_cost_accuracy,
                      .cause = finding->kind,
                      .prediction = {load, finding->ttft_bound, finding->gap_bound}});
  }
  return advice;
}

std::vector<Candidate> OrderCandidates(const std::vector<Candidate>& of_runs, std::vector<Candidate> of_profile,
                                       std::vector<Candidate> of_symptoms, const engines::Engine& engine) {
  // A finding's bound holds for any change that removes its waits.
  for (Candidate& each : of_symptoms) {
    const auto same = std::ranges::find(of_runs, each.cause, &Candidate::cause);
    if (same != of_runs.end()) each.prediction = same->prediction;
  }
  std::vector<Candidate> ordered;
  const auto take_symptoms = [&](const auto& is_wanted) {
    std::ranges::copy_if(of_symptoms, std::back_inserter(ordered), is_wanted);
    std::erase_if(of_symptoms, is_wanted);
  };
  for (const Candidate& advice : of_runs) {
    if (advice.change.empty()) continue;
    ordered.push_back(advice);
    // After a large gain, the search goes on only with the other values of that flag that directly follow.
    take_symptoms([&](const Candidate& each) {
      return each.cause == advice.cause && SettingNames(each.change, engine) == SettingNames(advice.change, engine);
    });
  }
  take_symptoms([](const Candidate& each) { return each.cause.has_value(); });
  std::ranges::move(of_profile, std::back_inserter(ordered));
  std::ranges::move(of_symptoms, std::back_inserter(ordered));
  return ordered;
}

}  // namespace stepscope::tune
