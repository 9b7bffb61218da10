#include "diagnosis/vitals/vitals.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <span>
#include <vector>

#include "knowledge/engines/series_reader.h"

namespace stepscope::vitals {
namespace {

using engines::Vital;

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

  // Some counters move only when a request ends. While requests run, their rate of 0 means "not known".
  std::optional<double> Rate(Vital vital) const {
    const engines::SeriesList list = reader.Of(vital);
    const std::optional<double> rate = reader.Sum(list, [&](const auto& series) { return window.PerSecond(series); });
    return rate == 0 && reader.IsLate(*list.front()) && Sum(Vital::kRunning) > 0 ? std::nullopt : rate;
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
    return {*count, *sum / *count, quantile(0.5), quantile(0.99)};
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
  return {.engine = engine,
          .running = read.Sum(kRunning),
          .waiting = read.Sum(kWaiting),
          .paused = read.Sum(kPaused),
          .kv_cache_usage = engines::SeriesReader::Largest(read.reader.Of(kKvCacheUsage)),
          .input_tokens = read.Sum(kInputTokens),
          .cached_tokens = read.Sum(kCachedTokens),
          .preemptions = read.Sum(kPreemptions),
          .input_tokens_per_second = read.Rate(kInputTokens),
          .output_tokens_per_second = read.Rate(kOutputTokens),
          .requests_per_second = read.Rate(kRequests),
          .preemptions_per_second = read.Rate(kPreemptions),
          .first_token = read.Histogram(kFirstToken),
          .between_tokens = read.Histogram(kBetweenTokens),
          .queue_time = read.Histogram(kQueueTime),
          .prefill_time = read.Histogram(kPrefillTime)};
}

}  // namespace stepscope::vitals
