#include "diagnosis/results/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "base/core/text.h"
#include "base/core/units.h"
#include "diagnosis/results/loads.h"
#include "diagnosis/results/repeats.h"

namespace stepscope::results {
namespace {

constexpr const char* kSideNames[] = {"before", "after"};
// Two sides had unlike cache hits if the shares of their input that they computed differ by more than both this share
// of the larger one and this share of all input.
constexpr double kLikeComputedShare = 0.05, kLeastCacheDifference = 0.02;
// A load that loses more than this share of its requests does not pass, even if it lost as many before.
constexpr double kMostToleratedFailures = 0.05;
// Queueing does not explain a loss if the best run after is this much worse than the worst run before.
constexpr double kPlainLoss = 0.5;
// Chunks that arrive closer together than this were sent at once, so their gap is the client's time to read them.
constexpr double kLeastGapMs = 0.1;

// Requests that were asked for and did not complete are lost too, whatever the client counted as failed.
struct Losses {
  std::int64_t completed = 0, failed = 0, lost = 0;
  bool known = true;

  explicit Losses(const Load& load) {
    for (const Run& run : load.runs) {
      if (run.interrupted) continue;
      known = known && run.failed;
      completed += run.completed.value_or(0);
      failed += run.failed.value_or(0);
      lost += std::max(run.failed.value_or(0), run.completed ? run.asked_requests.value_or(0) - *run.completed : 0);
    }
  }
  double share() const { return Share(lost, completed + lost); }
};

std::optional<double> MeanOf(const Load& load, std::optional<double> (*figure)(const Run&)) {
  const std::vector<double> values = ValuesOf(load.runs, figure);
  return values.empty() ? std::nullopt : std::optional(Mean(values));
}

MetricChange CompareValues(const Metric& metric, std::array<std::vector<double>, 2> values) {
  MetricChange row{&metric, std::move(values)};
  const double base = Mean(row.values[0]), difference = Mean(row.values[1]) - base;
  if (base > 0) row.change = difference / base;
  const std::optional<double> margin = MarginOfDifference(row.values[0], row.values[1]);
  if (!margin) return row;
  const double noise = std::max(*margin, kLeastNoise * base);
  if (base > 0) row.interval = {(difference - noise) / base, (difference + noise) / base};
  row.verdict = VerdictOf(metric.higher_is_better() ? -difference : difference, noise);
  return row;
}

bool IsPlainlyWorse(const MetricChange& row) {
  const auto [least_before, most_before] = std::ranges::minmax(row.values[0]);
  const auto [least_after, most_after] = std::ranges::minmax(row.values[1]);
  return row.metric->higher_is_better() ? most_after * (1 + kPlainLoss) < least_before
                                        : least_after > most_before * (1 + kPlainLoss);
}

// A P99 often varies by more than a gate's bar, so among many of them one would leave its 95% interval by chance.
// This factor widens the interval until all the P99s of so many loads stay within theirs 95% of the time.
double WideningOfTail(const MetricChange& row, std::size_t loads) {
  const double tails =
      static_cast<double>(std::ranges::count_if(AllMetrics(), &Metric::is_tail)) * static_cast<double>(loads);
  const auto freedom = static_cast<double>(row.values[0].size() + row.values[1].size() - 2);
  return StudentT(1 - 0.05 / tails, freedom) / StudentT(0.95, freedom);
}

// If both sides have the same several tags, each names an experiment. Otherwise the last replaces the earlier ones.
void TellTagsApart(std::array<std::vector<Source>, 2>& sides) {
  std::array<std::set<std::string>, 2> tags;
  for (const int side : {0, 1}) {
    for (const Run& run : sides[side].front().runs) tags[side].insert(run.tag);
  }
  if (tags[0].size() < 2 || tags[0] != tags[1]) return;
  for (std::vector<Source>& sources : sides) {
    for (Source& source : sources) {
      for (Run& run : source.runs) {
        if (!run.tag.empty()) run.deployment += (run.deployment.empty() ? "tag " : ", tag ") + run.tag;
      }
    }
  }
}

// Runs of several models are separate experiments if each has its own file, or if both sides have several. Otherwise
// the earlier model's runs are left over in a file that was appended to.
void TellModelsApart(std::array<std::vector<Source>, 2>& sides) {
  std::array<std::set<std::string>, 2> models;
  bool in_own_files = false;
  for (const int side : {0, 1}) {
    std::map<std::string, std::string> last_of_file;
    for (const Run& run : sides[side].front().runs) {
      if (run.model.empty()) continue;
      models[side].insert(run.model);
      last_of_file[run.file] = run.model;
    }
    for (const auto& [file, model] : last_of_file) in_own_files |= model != last_of_file.begin()->second;
  }
  if (!in_own_files && (models[0].size() < 2 || models[0] != models[1])) return;
  for (std::vector<Source>& sources : sides) {
    for (Source& source : sources) {
      for (Run& run : source.runs) {
        if (run.deployment.empty() && !run.model.empty()) run.deployment = "model " + run.model;
      }
    }
  }
}

class Comparer {
 public:
  Comparison Build(std::array<std::vector<Source>, 2> sides, std::optional<double> fail_above) {
    TellModelsApart(sides);
    TellTagsApart(sides);
    const std::vector<Load> before = LoadsOf(std::move(sides[0]), 0);
    const std::vector<Load> after = LoadsOf(std::move(sides[1]), 1);
    loads_after_ = after.size();
    PairLoads(before, after);

    std::vector<std::string>& caveats = result_.caveats;
    for (const auto* texts : {&evidence_.faults, &evidence_.obstacles, &evidence_.omissions, &notes_}) {
      for (const std::string& text : *texts) {
        if (std::ranges::count(caveats, text) == 0) caveats.push_back(text);
      }
    }
    if (fail_above) result_.gate = JudgeGate(evidence_, *fail_above);
    return std::move(result_);
  }

 private:
  // What is wrong with the runs after is a fault of the change. What is wrong with those before leaves no baseline.
  std::vector<std::string>& ProblemsOf(int side) { return side == 0 ? evidence_.obstacles : evidence_.faults; }

  std::vector<Load> LoadsOf(std::vector<Source> sources, int side) {
    Comparison::Side& summary = result_.sides[side];
    summary.path = sources.front().path;
    std::vector<Run> runs;
    for (Source& source : sources) {
      if (std::erase_if(source.runs, [](const Run& run) { return run.profiled; }) > 0)
        notes_.push_back(fmt::format("A run of {} was profiled, and is left out.", source.path));
      DropOutdatedRuns(source.runs, source.path, notes_);
      std::ranges::move(source.runs, std::back_inserter(runs));
    }
    std::vector<Load> loads = SortIntoLoads(std::move(runs));
    for (Load& load : loads) {
      CheckRuns(load, side);
      DropRunsOfOtherServers(load);
      summary.runs += std::ranges::count_if(load.runs, Finished);
      summary.engine = load.example().engine;
      const std::string difference = DifferenceOfServers(loads.front().example(), load.example());
      if (!difference.empty() && load.example().deployment.empty())
        notes_.push_back(fmt::format("Some loads of {} ran with {}.", summary.path, difference));
    }
    return loads;
  }

  // The user calls further paths repeats of the first, but their files may show that they are not.
  void DropRunsOfOtherServers(Load& load) {
    const Run first = load.runs.front();
    std::erase_if(load.runs, [&](const Run& run) {
      const std::string difference = DifferenceOfServers(first, run);
      if (difference.empty()) return false;
      notes_.push_back(fmt::format("Left out of {}: runs with {} than {}.", run.file, difference, first.file));
      return true;
    });
  }

  void CheckRuns(const Load& load, int side) {
    for (const Run& run : load.runs) {
      if (run.offered_rate_missed) notes_.push_back(fmt::format("A run of {} missed its offered rate.", run.file));
      if (Finished(run)) continue;
      ProblemsOf(side).push_back(fmt::format("{} at {} (line {} of {}).",
                                             run.interrupted ? "A run hung or was interrupted" : "All requests failed",
                                             DescribeLoad(load.example()), run.line, run.file));
    }
  }

  void PairLoads(const std::vector<Load>& before, const std::vector<Load>& after) {
    const auto has_one_deployment = [](const std::vector<Load>& loads) {
      return std::ranges::all_of(
          loads, [&](const Load& load) { return load.example().deployment == loads.front().example().deployment; });
    };
    const bool across_deployments = has_one_deployment(before) && has_one_deployment(after);
    const bool lone_pair = before.size() == 1 && after.size() == 1;
    std::vector<const Load*> partners(after.size());
    std::vector<bool> taken(before.size());
    // A load that failed has no lengths, and so could take another's partner. It chooses last.
    for (const bool finished : {true, false}) {
      for (std::size_t j = 0; j < after.size(); ++j) {
        for (std::size_t i = 0; i < before.size() && partners[j] == nullptr; ++i) {
          const Run &old = before[i].example(), &run = after[j].example();
          if (taken[i] || (Finished(old) && Finished(run)) != finished) continue;
          taken[i] = lone_pair || (HaveSameLoad(old, run) && (across_deployments || old.deployment == run.deployment));
          if (taken[i]) partners[j] = &before[i];
        }
      }
    }
    for (std::size_t j = 0; j < after.size(); ++j) {
      CheckLosses(partners[j], after[j]);
      if (partners[j] == nullptr) {
        evidence_.omissions.push_back(fmt::format("Only the runs after have {}.", DescribeLoad(after[j].example())));
      } else if (Finished(partners[j]->example()) && Finished(after[j].example())) {
        CompareLoad(*partners[j], after[j]);
      }
    }
    if (std::ranges::count(taken, true) == 0) evidence_.obstacles.emplace_back("The results have no load in common.");
    for (std::size_t i = 0; i < before.size(); ++i) {
      if (!taken[i])
        evidence_.obstacles.push_back(fmt::format("Only the runs before have {}.", DescribeLoad(before[i].example())));
    }
  }

  void CheckLosses(const Load* before, const Load& after) {
    if (!Finished(after.example())) return;
    const std::string load = DescribeLoad(after.example());
    const Losses now(after), then(before != nullptr ? *before : Load{});
    if (now.lost > 0) {
      const bool fails =
          now.share() > then.share() || Share(now.failed, now.completed + now.failed) > kMostToleratedFailures;
      (fails ? evidence_.faults : evidence_.omissions)
          .push_back(fmt::format("{} of {} requests failed or were lost at {}{}. They are in no latency.", now.lost,
                                 now.completed + now.lost, load,
                                 before != nullptr
                                     ? fmt::format(", against {} of {} before", then.lost, then.completed + then.lost)
                                     : ""));
    } else if (then.lost > 0) {
      notes_.push_back(fmt::format("{} of the requests failed before, at {}.", FormatShare(then.share()), load));
    }
    if (now.known || before == nullptr) return;
    // SGLang's client saves neither how many requests it sent nor how many failed.
    const auto completed = [](const Run& run) {
      return run.completed ? std::optional<double>(*run.completed) : std::nullopt;
    };
    const std::optional<double> earlier = MeanOf(*before, completed), later = MeanOf(after, completed);
    if (!earlier || !later || *later >= *earlier) return;
    evidence_.obstacles.push_back(fmt::format(
        "Only {:g} requests completed at {}, against {:g} before, and {} does not say whether the others failed. Send "
        "as many on both sides, or save each request's details.",
        *later, load, *earlier, after.example().file));
  }

  // Whether the two sides did like work, so that a change in their figures is the server's.
  bool CheckWork(const Load& before, const Load& after, const std::string& load) {
    if (!HaveSameLoad(before.example(), after.example())) {
      const std::string earlier = DescribeLoad(before.example());
      evidence_.obstacles.push_back(fmt::format(
          "The results have no load in common, so the changes need not be the server's: {} before, and {} after.",
          earlier, earlier == load ? "another number or pattern of requests" : load));
      return false;
    }
    const auto cached = [](const Run& run) { return run.cached_share; };
    const std::optional<double> then = MeanOf(before, cached), now = MeanOf(after, cached);
    const double least = std::min(then.value_or(0), now.value_or(0)),
                 most = std::max(then.value_or(0), now.value_or(0));
    if (most - least <= std::max(kLeastCacheDifference, kLikeComputedShare * (1 - least))) return true;
    const auto text = [](std::optional<double> share) { return share ? FormatShare(*share) : "an unknown share"; };
    evidence_.obstacles.push_back(
        fmt::format("At {}, the prefix cache served {} of the input before and {} after, so the comparison is "
                    "inconclusive. Send prompts that the server has not seen, or flush its cache before each run.",
                    load, text(then), text(now)));
    return false;
  }

  void CompareLoad(const Load& before, const Load& after) {
    LoadChange& change = result_.loads.emplace_back(LoadChange{DescribeLoad(after.example())});
    const bool like_work = CheckWork(before, after, change.load);
    const std::string &old_model = before.example().model, &model = after.example().model;
    if (!old_model.empty() && !model.empty() && old_model != model)
      evidence_.omissions.push_back(fmt::format("The model is {} before, and {} after.", old_model, model));
    const auto &old_limits = before.example().slo_limits_ms, &limits = after.example().slo_limits_ms;
    const bool same_limits = old_limits.empty() || limits.empty() || old_limits == limits;
    std::array<std::set<Measure>, 2> measured;
    std::set<Measure> judged;
    for (const Metric& metric : AllMetrics()) {
      std::array values{ValuesOf(before.runs, metric.of), ValuesOf(after.runs, metric.of)};
      for (const int side : {0, 1}) {
        if (!values[side].empty()) measured[side].insert(metric.measure);
      }
      if (values[0].empty() || values[1].empty() || (metric.measure == Measure::kGoodput && !same_limits)) continue;
      MetricChange& row = change.metrics.emplace_back(CompareValues(metric, std::move(values)));
      if (row.verdict == Verdict::kTooFewRuns)
        notes_.emplace_back("With one run a side, the noise is not known. `stepscope bench --repeat 5` makes more.");
      if (!like_work) {
        row.verdict = Verdict::kInconclusive;
      } else if (!metric.is_tail || row.verdict != Verdict::kTooFewRuns) {
        judged.insert(metric.measure);
        AddCheck(row, change.load);
      }
    }
    if (like_work) CheckCoverage(measured, judged, same_limits, change.load);
  }

  void AddCheck(const MetricChange& row, const std::string& load) {
    if (!row.change) return;
    const Metric& metric = *row.metric;
    if (metric.measure == Measure::kItl && std::max(Mean(row.values[0]), Mean(row.values[1])) < kLeastGapMs) {
      evidence_.omissions.push_back(
          fmt::format("At {}, {} was not judged: the chunks arrived together.", load, metric.name));
      return;
    }
    std::optional<double> noise;
    if (row.interval)
      noise = (row.interval->high - *row.change) * (metric.is_tail ? WideningOfTail(row, loads_after_) : 1);
    const double loss = metric.higher_is_better() ? -*row.change : *row.change;
    evidence_.checks.push_back({.change = fmt::format("{} is {} worse at {}", metric.name, FormatShare(loss), load),
                                .loss = loss,
                                .noise = noise,
                                .is_erratic = !metric.is_steady() && (metric.is_tail || !IsPlainlyWorse(row))});
  }

  // The other measures follow from the key ones, and clients differ in whether they report them.
  void CheckCoverage(const std::array<std::set<Measure>, 2>& measured, const std::set<Measure>& judged,
                     bool same_limits, const std::string& load) {
    using enum Measure;
    const std::map<Measure, Measure> follows_from = {
        {kTotalThroughput, kOutputThroughput}, {kItl, kTpot}, {kEndToEnd, kTtft}};
    if (measured[0].empty() && measured[1].empty()) {
      evidence_.obstacles.push_back(fmt::format("The runs at {} have no throughput and no latency.", load));
    } else if (!measured[0].contains(kTtft) && !measured[1].contains(kTtft)) {
      evidence_.omissions.push_back(fmt::format("At {}, TTFT was not compared: neither side has it.", load));
    }
    for (const auto& [measure, name] : NamesOf(Measure{})) {
      const bool before = measured[0].contains(measure), after = measured[1].contains(measure);
      if (judged.contains(measure) || !(before || after)) continue;
      const bool is_key = !follows_from.contains(measure) || !judged.contains(follows_from.at(measure));
      const std::string reason = before != after ? fmt::format("only the runs {} have it", kSideNames[before ? 0 : 1])
                                 : measure == kGoodput && !same_limits ? "the SLOs differ"
                                                                       : "the runs share no mean or median of it";
      (is_key ? evidence_.obstacles : evidence_.omissions)
          .push_back(fmt::format("At {}, {} was not compared: {}.", load, name, reason));
    }
  }

  Comparison result_;
  Evidence evidence_;
  std::size_t loads_after_ = 0;
  std::vector<std::string> notes_;  // For the report only.
};

}  // namespace

Comparison Compare(std::array<std::vector<Source>, 2> sides, std::optional<double> fail_above) {
  return Comparer().Build(std::move(sides), fail_above);
}

}  // namespace stepscope::results
