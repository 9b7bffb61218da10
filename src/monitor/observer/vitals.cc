#include "monitor/observer/vitals.h"

#include <algorithm>
#include <numeric>

#include "knowledge/engines/series_reader.h"

namespace stepscope::observer {
namespace {

using engines::Vital;

class VitalsReader {
 public:
  VitalsReader(const metrics::Store& store, const metrics::Window& window, const engines::MetricsTraits& traits,
               bool with_stale)
      : series_(store, traits, with_stale), window_(window) {}

  engines::SeriesList Find(Vital vital) const { return series_.Of(vital); }

  std::optional<double> Sum(Vital vital, std::size_t index = 0) const {
    return series_.Sum(Find(vital), [&](const metrics::Series& series) {
      const std::vector<double> values = window_.Values(series);
      return index < values.size() ? std::optional(values[index]) : std::nullopt;
    });
  }
  std::optional<double> Rate(Vital vital) const {
    const std::optional<double> rate =
        series_.Sum(Find(vital), [&](const metrics::Series& series) { return window_.PerSecond(series); });
    const bool may_lag = rate == 0 && series_.IsLate(*Find(vital).front());
    return may_lag && Sum(Vital::kRunning) > 0 ? std::nullopt : rate;
  }
  Latencies Spread(Vital vital) const {
    const auto count = Sum(vital, metrics::kCount), sum = Sum(vital, metrics::kSum);
    if (!(count > 0) || !sum) return {};
    const std::vector<const metrics::Series*> all = Find(vital);
    const std::vector<double>& bounds = all.front()->latest.bounds;
    if (bounds.empty()) return {*count, *sum / *count};
    std::vector<double> totals(all.front()->latest.values.size()), values;
    for (const metrics::Series* series : all) {
      window_.Values(*series, values);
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

 private:
  const engines::SeriesReader series_;
  const metrics::Window& window_;
};

}  // namespace

Vitals MeasureVitals(const metrics::Store& store, const metrics::Window& window, bool with_stale) {
  for (const engines::Engine& engine : engines::AllEngines()) {
    const engines::MetricsTraits& traits = engine.metrics;
    const VitalsReader reader(store, window, traits, with_stale);
    const auto on_page = [&](const auto& entry) { return !reader.Find(entry.first).empty(); };
    if (std::none_of(traits.names.begin(), traits.names.end(), on_page)) continue;
    return {.description = &engine,
            .running = reader.Sum(Vital::kRunning),
            .waiting = reader.Sum(Vital::kWaiting),
            .paused = reader.Sum(Vital::kPaused),
            .kv_cache_usage = engines::SeriesReader::Largest(reader.Find(Vital::kKvCacheUsage)),
            .input_tokens_per_second = reader.Rate(Vital::kInputTokens),
            .output_tokens_per_second = reader.Rate(Vital::kOutputTokens),
            .requests_per_second = reader.Rate(Vital::kRequests),
            .preemptions = reader.Sum(Vital::kPreemptions),
            .preemptions_per_second = reader.Rate(Vital::kPreemptions),
            .first_token = reader.Spread(Vital::kFirstToken),
            .between_tokens = reader.Spread(Vital::kBetweenTokens)};
  }
  return {};
}

}  // namespace stepscope::observer
