#include "serving/bench/slo.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <utility>

#include "base/core/text.h"

namespace stepscope::bench {
namespace {

// Returns the rate and the concurrency, in which no limit is higher than any number.
std::pair<double, double> HeightOf(Point point) {
  return {point.rate > 0 ? point.rate : HUGE_VAL, point.concurrency > 0 ? point.concurrency : HUGE_VAL};
}

bool IsNoHigher(Point point, Point other) {
  return HeightOf(point).first <= HeightOf(other).first && HeightOf(point).second <= HeightOf(other).second;
}

std::vector<JudgedLoad> JudgeLoads(const std::vector<BenchRun>& runs) {
  struct Totals {
    Point point;
    std::int64_t met = 0, sent = 0;
    bool missed_rate = false;
  };
  std::map<std::pair<double, double>, Totals> by_height;
  for (const BenchRun& run : runs) {
    if (run.interrupted || !run.summary.goodput) continue;
    Totals& totals = by_height[HeightOf(run.point())];
    const std::int64_t sent = run.summary.completed + run.summary.failed;
    totals.point = run.point();
    totals.met += std::llround(run.summary.goodput->attainment * static_cast<double>(sent));
    totals.sent += sent;
    totals.missed_rate |= run.pacing && run.pacing->missed();
  }
  std::vector<JudgedLoad> loads;
  loads.reserve(by_height.size());
  for (const auto& [height, totals] : by_height)
    loads.push_back({totals.point, Share(totals.met, totals.sent), totals.missed_rate});
  return loads;
}

// Rounds down, so that a share just under a threshold does not read as the threshold itself.
std::string FormatAttainment(double share) { return fmt::format("{:g}%", std::floor(share * 1e4 + 1e-6) / 100); }

std::string DescribeJudged(const JudgedLoad& load) {
  return fmt::format("{} ({}{})", NameOf(load.point), FormatAttainment(load.attainment),
                     load.missed_rate ? ", and the rate was missed" : "");
}

std::string DescribeHighest(const LoadWithinSlo& within) {
  if (!within.highest) {
    return fmt::format("No measured load met the SLOs, not even the lowest, {}.", DescribeJudged(within.loads.front()));
  }
  const JudgedLoad& highest = *within.highest;
  std::string text = fmt::format("The highest measured load that met the SLOs is {}.", DescribeJudged(highest));
  const auto next = std::ranges::find_if(within.loads, [&](const JudgedLoad& load) {
    return load.point != highest.point && IsNoHigher(highest.point, load.point);
  });
  if (next != within.loads.end()) {
    text += fmt::format(" The next one, {}, did not.", DescribeJudged(*next));
  } else if (highest.point != Point()) {
    text += " No higher load was measured, so the server's limit is not known.";
  }
  if (within.lower_miss) {
    text += fmt::format(" A lower load, {}, missed them, so this result is not reliable. Measure again with --repeat.",
                        DescribeJudged(*within.lower_miss));
  }
  return text;
}

}  // namespace

std::optional<LoadWithinSlo> HighestLoadWithinSlo(const BenchResult& result) {
  LoadWithinSlo within{result.min_attainment.value_or(kDefaultMinAttainment), JudgeLoads(result.runs)};
  if (within.loads.size() < 2) return std::nullopt;
  for (const JudgedLoad& load : within.loads) {
    if (within.Meets(load)) within.highest = load;
  }
  if (!within.highest) return within;
  const Point highest = within.highest->point;
  for (const JudgedLoad& load : within.loads) {
    // Too few slots can hold a rate back that more slots keep, which is no sign of noise.
    const bool lacks_slots = load.missed_rate && load.point.concurrency != highest.concurrency;
    if (!within.Meets(load) && !lacks_slots && IsNoHigher(load.point, highest)) within.lower_miss = load;
  }
  return within;
}

std::string Describe(const LoadWithinSlo& within) {
  const bool has_rate = std::ranges::any_of(within.loads, [](const JudgedLoad& load) { return load.point.rate > 0; });
  return fmt::format("{} A load meets the SLOs if at least {:g}% of its requests do{}.", DescribeHighest(within),
                     100 * within.min_attainment, has_rate ? ", and its rate is kept" : "");
}

Json ToJson(const LoadWithinSlo& within) {
  const auto load_json = [&](const JudgedLoad& load) {
    return Json{{"request_rate", OrNull(IfPositive(load.point.rate))},
                {"max_concurrency", OrNull(IfPositive(load.point.concurrency))},
                {"slo_attainment", load.attainment},
                {"offered_rate_missed", load.missed_rate},
                {"met", within.Meets(load)}};
  };
  return {{"min_attainment", within.min_attainment},
          {"highest", within.highest ? load_json(*within.highest) : Json()},
          {"monotonic", !within.lower_miss},
          {"loads", JsonArray(within.loads, load_json)},
          {"summary", Describe(within)}};
}

std::string CheckMinAttainment(const BenchResult& result) {
  if (!result.min_attainment) return "";
  if (std::ranges::any_of(result.runs, [](const BenchRun& run) { return !run.summary.goodput; })) {
    return "the share of requests that met the SLOs is not known, so --min-attainment is not met. An SLO on TPOT "
           "needs streamed replies and token counts.";
  }
  std::vector<std::string> misses;
  for (const JudgedLoad& load : JudgeLoads(result.runs)) {
    if (load.attainment < *result.min_attainment)
      misses.push_back(FormatAttainment(load.attainment) + (load.point == Point() ? "" : " at " + NameOf(load.point)));
  }
  if (misses.empty()) return "";
  return fmt::format("the share of requests that met the SLOs is below --min-attainment {}: it is {}.",
                     *result.min_attainment, Join(misses, " and "));
}

}  // namespace stepscope::bench
