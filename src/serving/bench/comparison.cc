#include "serving/bench/comparison.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "base/core/error.h"
#include "base/core/pattern.h"
#include "base/core/text.h"
#include "base/io/rows.h"
#include "serving/bench/bench_result.h"

namespace stepscope::bench {
namespace {

// Requests whose mean lengths differ by more are another load.
constexpr double kLikeLengths = 0.05;
// No number of runs resolves less.
constexpr double kLeastNoise = 0.01;
// A trace is one object of gigabytes, so only its start is looked at.
constexpr std::size_t kSniffedBytes = 1 << 16;

struct Metric {
  const char* name;
  bool higher_is_better;
  bool is_tail = false;  // One run says too little of it for a gate.
  const char* in_vllm = "";
};
constexpr Metric kMetrics[] = {{"request_throughput", true},
                               {"output_throughput", true},
                               {"total_throughput", true, false, "total_token_throughput"},
                               {"request_goodput", true},
                               {"slo_attainment", true},
                               {"mean_ttft_ms", false},
                               {"median_ttft_ms", false},
                               {"p99_ttft_ms", false, true},
                               {"mean_tpot_ms", false},
                               {"median_tpot_ms", false},
                               {"p99_tpot_ms", false, true},
                               {"median_itl_ms", false},
                               {"p99_itl_ms", false, true},
                               {"mean_e2e_latency_ms", false, false, "mean_e2el_ms"},
                               {"median_e2e_latency_ms", false, false, "median_e2el_ms"},
                               {"p99_e2e_latency_ms", false, true, "p99_e2el_ms"}};

// The runs of one side that had the same load.
struct Load {
  Point point;
  double input = 0, output = 0;  // Tokens of a mean request; 0 where not known.
  std::vector<Json> runs;

  explicit Load(Json run)
      : point{static_cast<int>(std::clamp(NumberAt(run, "max_concurrency").value_or(0), 0.0, 1e9)),
              NumberAt(run, "request_rate").value_or(0)} {
    const double completed = std::max(1.0, NumberAt(run, "completed").value_or(0));
    input = NumberAt(run, "total_input_tokens").value_or(0) / completed;
    output = NumberAt(run, "total_output_tokens").value_or(0) / completed;
    runs.push_back(std::move(run));
  }

  bool HasPaceOf(const Load& other) const {
    return point.concurrency == other.point.concurrency && point.rate == other.point.rate;
  }
  bool IsLike(const Load& other) const {
    const auto near = [](double a, double b) { return std::abs(a - b) <= kLikeLengths * std::max(a, b); };
    return HasPaceOf(other) && near(input, other.input) && near(output, other.output);
  }
  // The same flags with another seed give other lengths.
  bool IsRepeatOf(const Load& other) const {
    const auto same = [&](const char* key) {
      return !runs[0].contains(key) || !other.runs[0].contains(key) || runs[0][key] == other.runs[0][key];
    };
    const bool same_flags =
        TextAt(runs[0], "dataset_name").starts_with("random") && runs[0].contains("random_input_len") &&
        other.runs[0].contains("random_input_len") && Member(runs[0], "seed") != Member(other.runs[0], "seed") &&
        std::ranges::all_of(std::array{"dataset_name", "random_input_len", "random_output_len", "random_range_ratio",
                                       "random_range_two_sided", "random_prefix_len", "turns"},
                            same);
    return IsLike(other) || (HasPaceOf(other) && same_flags);
  }
  std::string Described() const {
    const std::string pace = Describe(point);
    return fmt::format("{}, {:.0f} tokens in and {:.0f} out", pace.empty() ? "no limit" : pace, input, output);
  }
  double FailedShare() const {
    double failed = 0, all = 0;
    for (const Json& run : runs) {
      failed += NumberAt(run, "failed").value_or(0);
      all += NumberAt(run, "failed").value_or(0) + NumberAt(run, "completed").value_or(0);
    }
    return all > 0 ? failed / all : 0;
  }
};

std::vector<Json> RunsIn(const std::string& path) {
  std::vector<Json> runs;
  io::ReadRows(path, [&](std::string_view text, std::int64_t line) {
    const Json row = ParseJson(text);
    if (!row.is_object()) throw InputError(io::DescribeBadRow(text, line, path));
    for (const Json& run : row.contains("runs") ? row["runs"] : Json::array({row})) {
      if (std::ranges::any_of(kMetrics, [&](const Metric& metric) { return NumberAt(run, metric.name).has_value(); }))
        runs.push_back(run);
    }
    return true;
  });
  if (runs.empty()) {
    throw InputError(
        fmt::format("{} holds no benchmark result. Pass the JSON or JSONL file of `stepscope bench`, of SGLang's "
                    "client, or of `vllm bench serve --save-result`.",
                    path));
  }
  return runs;
}

std::vector<Load> ReadSide(const std::vector<std::string>& paths, Comparison::Side& side,
                           std::vector<std::string>& caveats) {
  std::vector<Load> loads;
  std::vector<Json> tags;
  side.path = paths.front();
  for (const std::string& path : paths) {
    for (Json& run : RunsIn(path)) {
      if (Member(run, "interrupted") == true || Member(run, "profiled") == true) {
        caveats.push_back(fmt::format("A run of {} was cut short or profiled, and is left out.", path));
        continue;
      }
      ++side.runs;
      side.engine = TextAt(run, "engine");
      if (std::ranges::count(tags, Member(run, "tag")) == 0) tags.push_back(Member(run, "tag"));
      if (Member(run, "offered_rate_missed") == true)
        caveats.push_back(fmt::format("A run of {} missed its offered rate.", path));
      Load load(std::move(run));
      const auto same = std::ranges::find_if(loads, [&](const Load& other) { return load.IsRepeatOf(other); });
      same == loads.end() ? loads.push_back(std::move(load)) : same->runs.push_back(std::move(load.runs[0]));
    }
  }
  if (tags.size() > 1)
    caveats.push_back(fmt::format("The runs of {} have several tags, and count as repeats of one set-up.", side.path));
  return loads;
}

std::optional<MetricChange> Compare(const Metric& metric, const Load& before, const Load& after) {
  MetricChange row{.name = metric.name, .higher_is_better = metric.higher_is_better};
  for (const int side : {0, 1}) {
    for (const Json& run : (side == 0 ? before : after).runs) {
      const std::optional<double> value = NumberAt(run, run.contains(metric.name) ? metric.name : metric.in_vllm);
      if (value) row.values[side].push_back(*value);
    }
    if (row.values[side].empty()) return std::nullopt;
  }
  const double base = Mean(row.values[0]), difference = Mean(row.values[1]) - base;
  if (base > 0) row.change = difference / base;
  const std::optional<double> margin = MarginOfDifference(row.values[0], row.values[1]);
  if (!margin) return row;
  const double noise = std::max(*margin, kLeastNoise * base);
  if (base > 0) row.interval = {(difference - noise) / base, (difference + noise) / base};
  row.verdict = std::abs(difference) <= noise                 ? Verdict::kWithinNoise
                : (difference > 0) == metric.higher_is_better ? Verdict::kFaster
                                                              : Verdict::kSlower;
  return row;
}

class Comparer {
 public:
  explicit Comparer(Comparison& result) : result_(result) {}

  void Add(const Load& before, const Load& after) {
    LoadChange& load = result_.loads.emplace_back(LoadChange{after.Described()});
    const Json &old_limits = Member(before.runs[0], "goodput_slos_ms"),
               &limits = Member(after.runs[0], "goodput_slos_ms");
    const bool same_limits =
        old_limits.is_null() || limits.is_null() || nlohmann::json(old_limits) == nlohmann::json(limits);
    if (!same_limits) result_.caveats.emplace_back("The SLOs differ, so goodput is not compared.");
    for (const Metric& metric : kMetrics) {
      const bool of_limits = Contains(metric.name, "goodput") || Contains(metric.name, "slo_");
      const std::optional<MetricChange> row = of_limits && !same_limits ? std::nullopt : Compare(metric, before, after);
      if (!row) continue;
      load.metrics.push_back(*row);
      const double loss = row->change.value_or(0) * (metric.higher_is_better ? -1 : 1);
      const bool counts = row->verdict == Verdict::kSlower || (row->verdict == Verdict::kTooFewRuns && !metric.is_tail);
      if (counts && loss > worst_) {
        worst_ = loss;
        worst_text_ = fmt::format("{} is {} worse at {}", metric.name, FormatShare(loss), load.load);
      }
    }
    if (after.FailedShare() > before.FailedShare()) {
      failures_ = fmt::format("{} of the requests failed after, against {} before, at {}",
                              FormatShare(after.FailedShare()), FormatShare(before.FailedShare()), load.load);
      result_.caveats.push_back(failures_ + ". Failed requests are in no latency.");
    }
    if (before.runs.size() + after.runs.size() == 2)
      result_.caveats.emplace_back(
          "With one run a side, the noise is not known. `stepscope bench --repeat 5` makes more.");
    if (before.IsLike(after) || before.IsRepeatOf(after)) {
      any_alike_ = true;
    } else {
      result_.caveats.push_back(
          fmt::format("The loads differ, so the changes need not be the server's: {} before, and {} after.",
                      before.Described(), load.load));
    }
  }

  Comparison::Gate Gate(double bar) const {
    if (worst_ > bar) return {bar, false, fmt::format("{}, above the bar of {}.", worst_text_, FormatShare(bar))};
    if (!failures_.empty()) return {bar, false, failures_ + "."};
    if (!any_alike_) return {bar, std::nullopt, "the results have no load in common."};
    return {bar, true, fmt::format("nothing is worse by more than both {} and the noise.", FormatShare(bar))};
  }

 private:
  Comparison& result_;
  double worst_ = 0;
  std::string worst_text_, failures_;
  bool any_alike_ = false;
};

}  // namespace

bool IsResultFile(const std::string& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return false;
  io::SourceState state;
  const std::string start = io::Decode(io::OpenFile(path, state), state)->ReadUpTo(kSniffedBytes);
  static const Pattern kField(R"re("(completed|(request|output)_throughput|server_info|stepscope\.bench/1)"\s*[:,])re");
  return !Contains(start, "\"traceEvents\"") && !Contains(start, "\"ph\"") && kField.FoundIn(start);
}

Comparison CompareResults(const std::array<std::vector<std::string>, 2>& paths, std::optional<double> fail_above) {
  Comparison result;
  std::vector<Load> before = ReadSide(paths[0], result.sides[0], result.caveats);
  const std::vector<Load> after = ReadSide(paths[1], result.sides[1], result.caveats);
  const bool lone_pair = before.size() == 1 && after.size() == 1;
  Comparer comparer(result);
  for (const Load& load : after) {
    const auto like = std::ranges::find_if(before, [&](const Load& old) { return lone_pair || load.IsRepeatOf(old); });
    if (like == before.end()) {
      result.caveats.push_back(fmt::format("Only the runs after have {}.", load.Described()));
      continue;
    }
    comparer.Add(*like, load);
    before.erase(like);
  }
  for (const Load& load : before)
    result.caveats.push_back(fmt::format("Only the runs before have {}.", load.Described()));
  for (auto caveat = result.caveats.begin(); caveat != result.caveats.end(); ++caveat)
    result.caveats.erase(std::remove(caveat + 1, result.caveats.end(), *caveat), result.caveats.end());
  if (fail_above) result.gate = comparer.Gate(*fail_above);
  return result;
}

}  // namespace stepscope::bench
