#include "diagnosis/rules/server_rules.h"

#include <fmt/core.h>

#include <algorithm>
#include <deque>
#include <string>
#include <utility>

#include "base/core/statistics.h"

namespace stepscope::rules {
namespace {

using findings::Finding, findings::Kind, findings::Severity, vitals::Latencies, vitals::Series, vitals::Vitals;

// Cuts a series into blocks of five seconds, from the end of the server's start-up.
class BlockCutter {
 public:
  struct Block {
    Nanos start_ns, length;
    bool disturbed;
  };

  // Returns the block that ends with this sample, if one does.
  std::optional<Block> Add(const vitals::Sample& sample) {
    constexpr Nanos kMinLength = 4900 * kMillisecond;  // Samples come a little early or late.
    // The requests that a disturbance held up go on reporting high latencies for this long.
    constexpr Nanos kRecovery = 20 * kSecond;
    if (sample.starting) return std::nullopt;
    if (sample.disturbed || sample.requests_held) recovered_ns_ = sample.time_ns + kRecovery;
    if (start_ns_ == 0) start_ns_ = sample.time_ns;
    if (sample.time_ns - start_ns_ < kMinLength) return std::nullopt;
    const Nanos start = std::exchange(start_ns_, sample.time_ns);
    return Block{start, sample.time_ns - start, sample.time_ns <= recovered_ns_};
  }

 private:
  Nanos start_ns_ = 0, recovered_ns_ = 0;
};

// Reports a queue whose mean length has risen in each of six blocks, until it stops rising.
class QueueRule {
 public:
  std::optional<Finding> operator()(const Series& series) {
    constexpr std::size_t kBlocks = 6;
    constexpr double kMinGrowth = 8;
    const auto block = cutter_.Add(series.latest());
    if (!block) return finding_;
    const double waiting = series.MeanAfter(block->start_ns, &Vitals::waiting);
    if (block->disturbed) lengths_.clear();
    lengths_.push_back(waiting);
    if (lengths_.size() > kBlocks) lengths_.pop_front();
    if (lengths_.size() < kBlocks || waiting <= lengths_[kBlocks - 3]) return finding_ = std::nullopt;
    const bool always_rose = std::ranges::adjacent_find(lengths_, std::greater_equal()) == lengths_.end();
    if (finding_ || !always_rose || waiting - lengths_.front() < kMinGrowth) return finding_;
    const Nanos span = static_cast<Nanos>(kBlocks) * block->length;
    finding_ = {
        .kind = Kind::kQueueGrowing,
        .severity = Severity::kWarning,
        .title = "The queue keeps growing",
        .evidence = fmt::format("It grew from {:.0f} to {:.0f} requests in {}, with {:.0f} running.", lengths_.front(),
                                waiting, FormatLongDuration(span), series.MeanAfter(block->start_ns, &Vitals::running)),
        .action =
            "Its cause is not known yet. If no other finding names it within a minute, give the server's log to "
            "`stepscope triage`.",
        .since_ns = series.latest().time_ns - span};
    return finding_;
  }

 private:
  BlockCutter cutter_;
  std::deque<double> lengths_;
  std::optional<Finding> finding_;
};

// Compares one latency with its own past. Latency depends on the load, so a block's mean is compared only with those
// of the last hour's healthy blocks that had a similar or a heavier load. A block is slow if it is above twice their
// median, 1.5 times their 95th percentile, and their median plus `min_rise_s`. A slowdown that lasts for half an hour
// becomes the new baseline.
struct LatencyBaseline {
  struct Point {
    double seconds, concurrency;
    double prefill;  // The input tokens for each latency that was counted.
  };

  const char* name;
  double min_rise_s, min_count;  // A block that counted fewer latencies than this is ignored.
  std::deque<Point> healthy;
  int slow_blocks = 0;  // In a row.
  Nanos since_ns = 0;
  std::string evidence;

  void Add(const BlockCutter::Block& block, const Latencies& latencies, double concurrency, double input_tokens) {
    constexpr std::size_t kMaxPoints = 720, kMinSimilar = 4;
    constexpr double kSimilarLoad = 1.5;
    constexpr int kBlocksToAccept = 360;
    if (block.disturbed || latencies.count < min_count) {
      slow_blocks = 0;
      return;
    }
    const Point point{*latencies.mean, concurrency, input_tokens / latencies.count};
    std::vector<double> similar;
    for (const Point& old : healthy) {
      // A heavier load in the past can only make the baseline more lenient, so its limit is wider.
      if (concurrency <= kSimilarLoad * old.concurrency + 0.5 &&
          old.concurrency <= 2 * kSimilarLoad * concurrency + 1 && point.prefill <= kSimilarLoad * old.prefill + 1)
        similar.push_back(old.seconds);
    }
    const double median = Median(similar);
    if (similar.size() < kMinSimilar ||
        point.seconds <= std::max({2 * median, 1.5 * Quantile(similar, 0.95), median + min_rise_s})) {
      slow_blocks = 0;
      healthy.push_back(point);
      if (healthy.size() > kMaxPoints) healthy.pop_front();
      return;
    }
    if (++slow_blocks == 1) since_ns = block.start_ns;
    if (slow_blocks > kBlocksToAccept) healthy.clear();
    evidence = fmt::format("{} is {} on average, against {} earlier at a similar concurrency of {:.0f}.", name,
                           FormatDuration(Scaled(kSecond, point.seconds)), FormatDuration(Scaled(kSecond, median)),
                           std::max(1.0, concurrency));
  }
};

// Reports a latency that has been slow for three blocks in a row.
class LatencyRule {
 public:
  std::optional<Finding> operator()(const Series& series) {
    if (const auto block = cutter_.Add(series.latest())) AddBlock(series, *block);
    const LatencyBaseline& worse = between_tokens_.slow_blocks >= 3 ? between_tokens_ : first_token_;
    if (worse.slow_blocks < 3) return std::nullopt;
    return Finding{.kind = Kind::kLatencyHigh,
                   .severity = Severity::kWarning,
                   .title = "Latency is well above its baseline",
                   .evidence = worse.evidence,
                   .action =
                       "Look for another incident at the same time, or for longer contexts. `stepscope profile --url "
                       "URL --profile-workload none` shows where a step's time goes.",
                   .since_ns = worse.since_ns};
  }

 private:
  void AddBlock(const Series& series, const BlockCutter::Block& block) {
    const Latencies gaps = series.LatenciesAfter(block.start_ns, &Vitals::between_tokens);
    const Latencies first_tokens = series.LatenciesAfter(block.start_ns, &Vitals::first_token);
    // SGLang sets its gauges only every 40 steps. By Little's law, the time that requests spent gives their number too.
    const auto concurrency = [&](auto gauge, const Latencies& latencies) {
      return std::max(series.MeanAfter(block.start_ns, gauge),
                      latencies.count * latencies.mean.value_or(0) / Share(block.length, kSecond));
    };
    const double decoding = concurrency(&Vitals::running, gaps);
    const double input_tokens = series.TotalAfter(block.start_ns, &Vitals::input_tokens).value_or(0);
    between_tokens_.Add(block, gaps, decoding, input_tokens);
    first_token_.Add(block, first_tokens, decoding + concurrency(&Vitals::waiting, first_tokens), input_tokens);
  }

  BlockCutter cutter_;
  LatencyBaseline between_tokens_{.name = "The time between tokens", .min_rise_s = 0.005, .min_count = 10};
  LatencyBaseline first_token_{.name = "The time to the first token", .min_rise_s = 0.25, .min_count = 3};
};

}  // namespace

// A rule is called once for each sample. One that must remember more than the series holds is a class.
ServerRules::ServerRules() : symptom_rules_{QueueRule(), LatencyRule()} {}

std::vector<Finding> ServerRules::Check(const vitals::Sample& sample, const deployment::Server& server) {
  series_.Add(sample);
  std::vector<Finding> found = limits_.Check(sample, server);
  const auto capacity = std::ranges::find_if(found, ExplainsQueue, &Finding::kind);
  const std::string remedy = capacity != found.end() ? capacity->action : "";
  for (const auto& rule : symptom_rules_) {
    std::optional<Finding> finding = rule(series_);
    if (!finding) continue;
    if (finding->kind == Kind::kQueueGrowing && !remedy.empty()) finding->action = remedy;
    found.push_back(std::move(*finding));
  }
  return found;
}

}  // namespace stepscope::rules
