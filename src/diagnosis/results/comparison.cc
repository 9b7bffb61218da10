#include "diagnosis/results/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include "base/core/units.h"
#include "diagnosis/results/loads.h"
#include "diagnosis/results/repeats.h"

namespace stepscope::results {
namespace {

constexpr const char* kSideNames[] = {"before", "after"};
// Two sides had different cache hits if their uncached shares of the input differ by more than both the first share of
// the larger one and the second share of all input.
constexpr double kComputedShareTolerance = 0.05, kMinCacheDifference = 0.02;
// A load in which a larger share of requests fails does not pass, even if as many failed before.
constexpr double kMaxToleratedFailures = 0.05;
// Queueing does not explain a loss if the best run after is this much worse than the worst run before.
constexpr double kClearLoss = 0.5;
// Chunks that arrive closer together than this were sent at once, so their gap only measures the client.
constexpr double kMinGapMs = 0.1;

// A request that did not complete counts as lost, even if the client did not count it as failed.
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
  const double noise = std::max(*margin, kMinNoise * base);
  // No metric is negative, so none can fall by more than 100%.
  if (base > 0) row.interval = {std::max((difference - noise) / base, -1.0), (difference + noise) / base};
  row.verdict = VerdictOf(metric.higher_is_better() ? -difference : difference, noise);
  return row;
}

bool IsClearlyWorse(const MetricChange& row) {
  const auto [min_before, max_before] = std::ranges::minmax(row.values[0]);
  const auto [min_after, max_after] = std::ranges::minmax(row.values[1]);
  return row.metric->higher_is_better() ? max_after * (1 + kClearLoss) < min_before
                                        : min_after > max_before * (1 + kClearLoss);
}

// A P99 often varies by more than a gate's threshold, so one among many would leave its 95% interval by chance. Returns
// the factor that widens the interval until all P99s stay inside 95% of the time (Bonferroni's correction).
double WideningOfTail(const MetricChange& row, std::size_t loads) {
  const double tails =
      static_cast<double>(std::ranges::count_if(AllMetrics(), &Metric::is_tail)) * static_cast<double>(loads);
  const auto freedom = static_cast<double>(row.values[0].size() + row.values[1].size() - 2);
  return StudentT(1 - 0.05 / tails, freedom) / StudentT(0.95, freedom);
}

using Sides = std::array<std::vector<Source>, 2>;

template <typename Visit>
void ForEachRun(Sides& sides, Visit visit) {
  for (std::vector<Source>& sources : sides) {
    for (Source& source : sources) std::ranges::for_each(source.runs, visit);
  }
}

// If both sides have the same set of several tags, each tag is a separate experiment. Otherwise the last tag replaces
// the earlier ones.
void SeparateTags(Sides& sides) {
  std::array<std::set<std::string>, 2> tags;
  for (const int side : {0, 1}) {
    for (const Run& run : sides[side].front().runs) tags[side].insert(run.tag);
  }
  if (tags[0].size() < 2 || tags[0] != tags[1]) return;
  ForEachRun(sides, [](Run& run) {
    if (!run.tag.empty()) run.deployment += (run.deployment.empty() ? "tag " : ", tag ") + run.tag;
  });
}

// Runs of several models are separate experiments if each model has its own file, or if both sides have the same set of
// models. Otherwise the earlier model's runs are leftovers in a file that was appended to.
void SeparateModels(Sides& sides) {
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
  ForEachRun(sides, [](Run& run) {
    if (run.deployment.empty() && !run.model.empty()) run.deployment = "model " + run.model;
  });
}

class Comparer {
 public:
  Comparison Build(Sides sides, std::optional<double> fail_above) {
    SeparateModels(sides);
    SeparateTags(sides);
    const std::vector<Load> before = LoadsOf(std::move(sides[0]), 0);
    const std::vector<Load> after = LoadsOf(std::move(sides[1]), 1);
    loads_after_ = after.size();
    PairLoads(before, after);

    std::vector<std::string>& caveats = result_.caveats;
    for (const auto* texts : {&gate_input_.failures, &gate_input_.blockers, &gate_input_.omissions, &notes_}) {
      for (const std::string& text : *texts) {
        if (std::ranges::count(caveats, text) == 0) caveats.push_back(text);
      }
    }
    if (fail_above) result_.gate = EvaluateGate(gate_input_, *fail_above);
    return std::move(result_);
  }

 private:
  // A problem in the runs after is a failure of the change. A problem in the runs before leaves no baseline.
  std::vector<std::string>& ProblemsOf(int side) { return side == 0 ? gate_input_.blockers : gate_input_.failures; }

  std::vector<Load> LoadsOf(std::vector<Source> sources, int side) {
    Comparison::Side& summary = result_.sides[side];
    summary.path = sources.front().path;
    std::vector<Run> runs;
    for (Source& source : sources) {
      if (std::erase_if(source.runs, [](const Run& run) { return run.profiled; }) > 0)
        notes_.push_back(fmt::format("A run in {} was ignored, because it was profiled.", source.path));
      DropOutdatedRuns(source.runs, source.path, notes_);
      std::ranges::move(source.runs, std::back_inserter(runs));
    }
    std::vector<Load> loads = GroupByLoad(std::move(runs));
    for (Load& load : loads) {
      CheckRuns(load, side);
      DropRunsOfOtherServers(load);
      summary.runs += std::ranges::count_if(load.runs, Finished);
      summary.engine = load.representative().engine;
      const std::string difference = DifferenceOfServers(loads.front().representative(), load.representative());
      if (!difference.empty() && load.representative().deployment.empty())
        notes_.push_back(fmt::format("Some loads in {} ran with {}.", summary.path, difference));
    }
    return loads;
  }

  // The user gave further paths as repeats of the first, but their files may show that they are not.
  void DropRunsOfOtherServers(Load& load) {
    const Run first = load.runs.front();
    std::erase_if(load.runs, [&](const Run& run) {
      const std::string difference = DifferenceOfServers(first, run);
      if (difference.empty()) return false;
      notes_.push_back(
          fmt::format("Ignored runs in {} that had {} than those in {}.", run.file, difference, first.file));
      return true;
    });
  }

  void CheckRuns(const Load& load, int side) {
    for (const Run& run : load.runs) {
      if (run.offered_rate_missed) notes_.push_back(fmt::format("A run in {} missed its request rate.", run.file));
      if (Finished(run)) continue;
      ProblemsOf(side).push_back(fmt::format("{} at {} (line {} of {}).",
                                             run.interrupted ? "A run hung or was interrupted" : "All requests failed",
                                             DescribeLoad(load.representative()), run.line, run.file));
    }
  }

  void PairLoads(const std::vector<Load>& before, const std::vector<Load>& after) {
    const auto has_one_deployment = [](const std::vector<Load>& loads) {
      return std::ranges::all_of(loads, [&](const Load& load) {
        return load.representative().deployment == loads.front().representative().deployment;
      });
    };
    const bool across_deployments = has_one_deployment(before) && has_one_deployment(after);
    const bool single_pair = before.size() == 1 && after.size() == 1;
    std::vector<const Load*> partners(after.size());
    std::vector<bool> taken(before.size());
    // A failed load has no lengths, so it could take another load's partner. Failed loads are paired last.
    for (const bool finished : {true, false}) {
      for (std::size_t j = 0; j < after.size(); ++j) {
        for (std::size_t i = 0; i < before.size() && partners[j] == nullptr; ++i) {
          const Run &old = before[i].representative(), &run = after[j].representative();
          if (taken[i] || (Finished(old) && Finished(run)) != finished) continue;
          taken[i] =
              single_pair || (HaveSameLoad(old, run) && (across_deployments || old.deployment == run.deployment));
          if (taken[i]) partners[j] = &before[i];
        }
      }
    }
    for (std::size_t j = 0; j < after.size(); ++j) {
      CheckLosses(partners[j], after[j]);
      if (partners[j] == nullptr) {
        gate_input_.omissions.push_back(
            fmt::format("Only the runs after have {}.", DescribeLoad(after[j].representative())));
      } else if (Finished(partners[j]->representative()) && Finished(after[j].representative())) {
        CompareLoad(*partners[j], after[j]);
      }
    }
    if (std::ranges::count(taken, true) == 0) gate_input_.blockers.emplace_back("The results have no load in common.");
    for (std::size_t i = 0; i < before.size(); ++i) {
      if (!taken[i])
        gate_input_.blockers.push_back(
            fmt::format("Only the runs before have {}.", DescribeLoad(before[i].representative())));
    }
  }

  void CheckLosses(const Load* before, const Load& after) {
    if (!Finished(after.representative())) return;
    const std::string load = DescribeLoad(after.representative());
    const Losses now(after), then(before != nullptr ? *before : Load{});
    if (now.lost > 0) {
      const bool fails =
          now.share() > then.share() || Share(now.failed, now.completed + now.failed) > kMaxToleratedFailures;
      const std::string against =
          before != nullptr ? fmt::format(", against {} of {} before", then.lost, then.completed + then.lost) : "";
      (fails ? gate_input_.failures : gate_input_.omissions)
          .push_back(fmt::format("{} of {} requests failed or were lost at {}{}. No latency includes them.", now.lost,
                                 now.completed + now.lost, load, against));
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
    gate_input_.blockers.push_back(fmt::format(
        "Only {:g} requests completed at {}, against {:g} before, and {} does not say whether the others failed. Send "
        "the same number on both sides, or pass --output-details to the client.",
        *later, load, *earlier, after.representative().file));
  }

  // Returns whether the two sides did similar work, so that a change in their figures is due to the server.
  bool CheckWork(const Load& before, const Load& after, const std::string& load) {
    if (!HaveSameLoad(before.representative(), after.representative())) {
      const std::string earlier = DescribeLoad(before.representative());
      gate_input_.blockers.push_back(
          fmt::format("The results have no load in common, so the server may not be the cause of any change: {} "
                      "before, and {} after.",
                      earlier, earlier == load ? "a different number or pattern of requests" : load));
      return false;
    }
    const auto cached = [](const Run& run) { return run.cached_share; };
    const std::optional<double> then = MeanOf(before, cached), now = MeanOf(after, cached);
    const double low = std::min(then.value_or(0), now.value_or(0)), high = std::max(then.value_or(0), now.value_or(0));
    if (high - low <= std::max(kMinCacheDifference, kComputedShareTolerance * (1 - low))) return true;
    const auto text = [](std::optional<double> share) { return share ? FormatShare(*share) : "an unknown share"; };
    gate_input_.blockers.push_back(
        fmt::format("At {}, the prefix cache served {} of the input before and {} after, so the comparison is "
                    "inconclusive. Send prompts that the server has not seen, or flush its cache before each run.",
                    load, text(then), text(now)));
    return false;
  }

  void CompareLoad(const Load& before, const Load& after) {
    LoadChange& change = result_.loads.emplace_back(LoadChange{DescribeLoad(after.representative())});
    const bool similar_work = CheckWork(before, after, change.load);
    const std::string &old_model = before.representative().model, &model = after.representative().model;
    if (!old_model.empty() && !model.empty() && old_model != model)
      gate_input_.omissions.push_back(fmt::format("The model is {} before, and {} after.", old_model, model));
    const Settings &old_server = before.representative().server, &server = after.representative().server;
    if (!result_.settings && !old_server.empty() && !server.empty())
      result_.settings = CompareLaunches(old_server, server);
    const auto &old_limits = before.representative().slo_limits_ms, &limits = after.representative().slo_limits_ms;
    const bool same_limits = old_limits.empty() || limits.empty() || old_limits == limits;
    std::array<std::set<Measure>, 2> measured;
    std::set<Measure> checked;
    for (const Metric& metric : AllMetrics()) {
      std::array values{ValuesOf(before.runs, metric), ValuesOf(after.runs, metric)};
      for (const int side : {0, 1}) {
        if (!values[side].empty()) measured[side].insert(metric.measure);
      }
      if (values[0].empty() || values[1].empty() || (metric.measure == Measure::kGoodput && !same_limits)) continue;
      MetricChange& row = change.metrics.emplace_back(CompareValues(metric, std::move(values)));
      if (row.verdict == Verdict::kTooFewRuns)
        notes_.emplace_back(
            "With one run per side, the noise is not known. Use `stepscope bench --repeat 5` to measure it.");
      if (!similar_work) {
        row.verdict = Verdict::kInconclusive;
      } else if (!metric.is_tail() || row.verdict != Verdict::kTooFewRuns) {
        checked.insert(metric.measure);
        AddCheck(row, change.load);
      }
    }
    if (similar_work) CheckCoverage(measured, checked, same_limits, change.load);
  }

  void AddCheck(const MetricChange& row, const std::string& load) {
    if (!row.change) return;
    const Metric& metric = *row.metric;
    if (metric.measure == Measure::kItl && std::max(Mean(row.values[0]), Mean(row.values[1])) < kMinGapMs) {
      gate_input_.omissions.push_back(
          fmt::format("At {}, {} was not judged, because the chunks arrived together.", load, metric.title));
      return;
    }
    std::optional<double> noise;
    if (row.interval)
      noise = (row.interval->high - *row.change) * (metric.is_tail() ? WideningOfTail(row, loads_after_) : 1);
    const double loss = metric.higher_is_better() ? -*row.change : *row.change;
    gate_input_.checks.push_back({.change = fmt::format("{} is {} worse at {}", metric.title, FormatShare(loss), load),
                                  .loss = loss,
                                  .noise = noise,
                                  .is_erratic = !metric.is_steady() && (metric.is_tail() || !IsClearlyWorse(row))});
  }

  // A missing key measure blocks the gate. The other measures follow from the key ones, and not all clients report
  // them.
  void CheckCoverage(const std::array<std::set<Measure>, 2>& measured, const std::set<Measure>& checked,
                     bool same_limits, const std::string& load) {
    using enum Measure;
    const std::map<Measure, Measure> follows_from = {
        {kTotalThroughput, kOutputThroughput}, {kItl, kTpot}, {kEndToEnd, kTtft}};
    if (measured[0].empty() && measured[1].empty()) {
      gate_input_.blockers.push_back(fmt::format("The runs at {} have no throughput and no latency.", load));
    } else if (!measured[0].contains(kTtft) && !measured[1].contains(kTtft)) {
      gate_input_.omissions.push_back(fmt::format("At {}, TTFT was not compared: neither side has it.", load));
    }
    for (const auto& [measure, name] : NamesOf(Measure{})) {
      const bool before = measured[0].contains(measure), after = measured[1].contains(measure);
      if (checked.contains(measure) || !(before || after)) continue;
      const bool is_key = !follows_from.contains(measure) || !checked.contains(follows_from.at(measure));
      const std::string reason = before != after ? fmt::format("only the runs {} have it", kSideNames[before ? 0 : 1])
                                 : measure == kGoodput && !same_limits
                                     ? "the SLOs differ"
                                     : "the sides have no mean or median of it in common";
      (is_key ? gate_input_.blockers : gate_input_.omissions)
          .push_back(fmt::format("At {}, {} was not compared: {}.", load, name, reason));
    }
  }

  Comparison result_;
  GateInput gate_input_;
  std::size_t loads_after_ = 0;
  std::vector<std::string> notes_;  // These appear in the report but do not affect the gate.
};

}  // namespace

Comparison Compare(std::array<std::vector<Source>, 2> sides, std::optional<double> fail_above) {
  return Comparer().Build(std::move(sides), fail_above);
}

}  // namespace stepscope::results
