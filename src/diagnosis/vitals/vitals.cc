#include "diagnosis/vitals/vitals.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include "knowledge/engines/series_reader.h"

namespace stepscope::vitals {
namespace {

using engines::Vital;

// Returns null unless the divisor is above 0.
std::optional<double> RatioOf(const std::optional<double>& part, const std::optional<double>& whole) {
  return part && whole > 0 ? std::optional(*part / *whole) : std::nullopt;
}

// A latency is known to be slow if its bin begins at a second or more. Their sum is at least that of their bins' lower
// bounds, and at least what is left once every other latency is taken at its bin's upper bound.
void CountSlowLatencies(std::span<const double> bounds, std::span<const double> bins, double sum,
                        Latencies& latencies) {
  for (std::size_t bin = 0; bin < bins.size(); ++bin) {
    if (bin > 0 && bounds[bin - 1] >= 1) {
      latencies.slow_count += bins[bin];
      latencies.slow_seconds += bins[bin] * bounds[bin - 1];
    } else if (bin < bounds.size()) {
      sum -= bins[bin] * bounds[bin];
    }
  }
  if (latencies.slow_count > 0) latencies.slow_seconds = std::max(latencies.slow_seconds, sum);
}

struct WindowReader {
  const engines::SeriesReader reader;
  const metrics::Window& window;

  std::optional<double> Sum(const engines::SeriesList& list, std::size_t index = 0) const {
    return reader.Sum(list, [&](const metrics::Series& series) {
      const std::vector<double> values = window.Values(series);
      return index < values.size() ? std::optional(values[index]) : std::nullopt;
    });
  }
  std::optional<double> Sum(Vital vital) const { return Sum(reader.Of(vital)); }

  // Some counters move only when a request ends. While requests run, their figure of 0 means "not known".
  std::optional<double> UnlessLate(const engines::SeriesList& list, std::optional<double> figure) const {
    return figure == 0 && reader.IsLate(*list.front()) && Sum(Vital::kRunning) > 0 ? std::nullopt : figure;
  }
  std::optional<double> Rate(Vital vital) const {
    const engines::SeriesList list = reader.Of(vital);
    return UnlessLate(list, reader.Sum(list, [&](const auto& series) { return window.PerSecond(series); }));
  }

  // A counter with a label appears when it first rises. Until then, its family's other series show that it is 0.
  std::optional<double> SumOrZero(Vital vital) const {
    const std::optional<double> sum = Sum(vital);
    return !sum && reader.HasFamilyOf(vital) ? 0 : sum;
  }

  // Averages a gauge over the ranks that have set it.
  std::optional<double> MeanIfSet(Vital vital) const {
    double sum = 0, count = 0;
    for (const metrics::Series* series : reader.Of(vital)) {
      sum += series->latest.values[0];
      count += series->latest.values[0] > 0 ? 1 : 0;
    }
    return RatioOf(sum, count);
  }

  void AddCacheHits(Vitals& vitals) const {
    using enum Vital;
    const std::optional<double> external = Sum(kExternalTokens);
    vitals.cached_tokens = SumOrZero(kCachedTokens);
    if (const auto queries = reader.Sum(reader.Of(kCacheQueries));
        !vitals.cached_tokens && queries && vitals.input_tokens) {
      // A long prompt is looked up in an earlier interval than the one that counts its tokens.
      const double share = RatioOf(Sum(kCacheHits), Sum(kCacheQueries))
                               .value_or(RatioOf(reader.Sum(reader.Of(kCacheHits)), queries).value_or(0));
      vitals.cached_tokens = std::min(*vitals.input_tokens, share * *vitals.input_tokens + external.value_or(0));
    }
    if (external && vitals.input_tokens && vitals.cached_tokens && reader.Sum(reader.Of(kExternalTokens)) > 0)
      vitals.external_hit_rate =
          RatioOf(external, std::max(0.0, *vitals.input_tokens - *vitals.cached_tokens) + *external);
  }

  void AddSpeculation(Vitals& vitals) const {
    using enum Vital;
    const std::optional<double> drafts = Sum(kDrafts), accepted = Sum(kAcceptedTokens);
    if (drafts) {
      vitals.accept_length = RatioOf(accepted ? *drafts + *accepted : vitals.output_tokens, drafts);
    } else if (vitals.output_tokens > 0) {
      vitals.accept_length = MeanIfSet(kAcceptLength);
    }
    if (!vitals.accept_length) return;
    const std::optional<double> verified = MeanIfSet(kVerifiedLength);
    vitals.draft_length = verified ? *verified - 1 : RatioOf(Sum(kDraftedTokens), drafts);
  }

  Latencies Histogram(Vital vital) const {
    const engines::SeriesList list = reader.Of(vital);
    const auto count = Sum(list, metrics::kCount), sum = Sum(list, metrics::kSum);
    if (!(count > 0) || !sum) return {};
    const std::vector<double>& bounds = list.front()->latest.bounds;
    if (bounds.empty()) return {*count, *sum / *count};
    std::vector<double> totals(list.front()->latest.values.size()), values;
    for (const metrics::Series* series : list) {
      window.Values(*series, values);
      if (series->latest.bounds == bounds) std::ranges::transform(totals, values, totals.begin(), std::plus());
    }
    const std::span<const double> bins = std::span(totals).subspan(metrics::kFirstBin);
    const auto quantile = [&](double fraction) -> std::optional<double> {
      const std::optional<double> bound = metrics::BinQuantile(bounds, bins, fraction);
      if (bound || bins.back() <= 0) return bound;
      const double below = std::inner_product(bounds.begin(), bounds.end(), bins.begin(), 0.0);
      return std::max(bounds.back(), (totals[metrics::kSum] - below) / bins.back());
    };
    Latencies latencies{*count, *sum / *count, quantile(0.5), quantile(0.99)};
    // Series that repeat one figure are all in the bins, but only once in the count.
    CountSlowLatencies(bounds, bins, totals[metrics::kSum], latencies);
    for (double* figure : {&latencies.slow_count, &latencies.slow_seconds})
      *figure *= RatioOf(count, totals[metrics::kCount]).value_or(0);
    return latencies;
  }
};

}  // namespace

const engines::Engine* DetectEngine(const metrics::Store& store, bool with_stale) {
  for (const engines::Engine& engine : engines::AllEngines()) {
    const engines::SeriesReader reader(store, engine.metrics, with_stale);
    const auto is_stored = [&](const auto& entry) { return !reader.Of(entry.first).empty(); };
    if (std::ranges::any_of(engine.metrics.names, is_stored)) return &engine;
  }
  return nullptr;
}

Vitals Measure(const metrics::Store& store, const metrics::Window& window, bool with_stale) {
  using enum Vital;
  const engines::Engine* engine = DetectEngine(store, with_stale);
  if (engine == nullptr) return {};
  const WindowReader read{{store, engine->metrics, with_stale}, window};
  const engines::SeriesList output = read.reader.Of(kOutputTokens);
  Vitals vitals{.engine = engine,
                .running = read.Sum(kRunning),
                .waiting = read.Sum(kWaiting),
                .paused = read.Sum(kPaused),
                .kv_cache_usage = engines::SeriesReader::Largest(read.reader.Of(kKvCacheUsage)),
                .input_tokens = read.Sum(kInputTokens),
                .preemptions = read.Sum(kPreemptions),
                .input_tokens_per_second = read.Rate(kInputTokens),
                .output_tokens_per_second = read.Rate(kOutputTokens),
                .requests_per_second = read.Rate(kRequests),
                .preemptions_per_second = read.Rate(kPreemptions),
                .first_token = read.Histogram(kFirstToken),
                .between_tokens = read.Histogram(kBetweenTokens),
                .queue_time = read.Histogram(kQueueTime),
                .prefill_time = read.Histogram(kPrefillTime),
                .output_tokens = read.UnlessLate(output, read.Sum(output)),
                .evicted_tokens = read.Sum(kEvictedTokens),
                .eager_share = RatioOf(read.SumOrZero(kEagerSteps), read.Sum(kDecodeSteps)),
                .busiest_running = engines::SeriesReader::Largest(read.reader.Of(kRunning))};
  read.AddCacheHits(vitals);
  read.AddSpeculation(vitals);
  // After a prefill, SGLang's gauge leaves out the requests that it admitted, for up to 40 steps. Beside a queue that
  // would hide a full batch, so the mean batch of the decode steps counts if it is larger.
  const std::optional<double> batch = RatioOf(vitals.output_tokens, read.Sum(kDecodeSteps));
  if (vitals.waiting > 0 && batch && !vitals.accept_length && !read.reader.IsLate(*output.front()))
    vitals.busiest_running = std::max(vitals.busiest_running.value_or(0), std::round(*batch));
  if (vitals.output_tokens && engine->metrics.omits_first_tokens && !read.reader.IsLate(*output.front()))
    *vitals.output_tokens += vitals.first_token.count;
  return vitals;
}

}  // namespace stepscope::vitals
