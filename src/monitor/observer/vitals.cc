#include "monitor/observer/vitals.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace stepscope::observer {
namespace {

using engines::Vital;

class VitalsReader {
 public:
  VitalsReader(const metrics::Store& store, const metrics::Window& window, const engines::MetricsTraits& traits,
               bool with_stale)
      : store_(store), window_(window), traits_(traits), with_stale_(with_stale) {}

  std::vector<const metrics::Series*> Find(Vital vital) const { return Select(store_, traits_, vital, with_stale_); }

  // Adds series up, counting replicas once.
  template <typename Measure>
  std::optional<double> Total(Vital vital, Measure measure) const {
    const auto& replicas = traits_.replica_labels;
    std::map<metrics::Tags, double> distinct;
    for (const metrics::Series* series : Find(vital)) {
      const std::optional<double> value = measure(*series);
      if (!value) continue;
      metrics::Tags tags = series->latest.tags;
      std::erase_if(tags, [&](const auto& tag) { return std::count(replicas.begin(), replicas.end(), tag.first) > 0; });
      distinct[tags] = std::max(distinct[tags], *value);
    }
    std::optional<double> total;
    for (const auto& [tags, value] : distinct) total = total.value_or(0) + value;
    return total;
  }

  std::optional<double> Sum(Vital vital, std::size_t index = 0) const {
    return Total(vital, [&](const metrics::Series& series) {
      const std::vector<double> values = window_.Values(series);
      return index < values.size() ? std::optional(values[index]) : std::nullopt;
    });
  }
  std::optional<double> Rate(Vital vital) const {
    const std::optional<double> rate =
        Total(vital, [&](const metrics::Series& series) { return window_.PerSecond(series); });
    const bool may_lag = rate == 0 && std::ranges::count(traits_.late, Find(vital).front()->latest.name) > 0;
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
  std::optional<double> Largest(Vital vital) const {
    std::optional<double> largest;
    for (const metrics::Series* series : Find(vital))
      largest = std::max(largest, std::optional(series->latest.values[0]));
    return largest;
  }

 private:
  const metrics::Store& store_;
  const metrics::Window& window_;
  const engines::MetricsTraits& traits_;
  const bool with_stale_;
};

}  // namespace

std::vector<const metrics::Series*> Select(const metrics::Store& store, const engines::MetricsTraits& traits,
                                           std::string_view name, bool with_stale) {
  const std::size_t brace = name.find('{'), equals = name.find('=');
  std::vector<const metrics::Series*> found = store.Named(name.substr(0, brace));
  std::erase_if(found, [&](const metrics::Series* series) {
    const metrics::Sample& sample = series->latest;
    const bool is_other =
        brace != name.npos && !metrics::TagValue(sample.tags, name.substr(brace + 1, equals - brace - 1))
                                   .starts_with(name.substr(equals + 1, name.size() - equals - 2));
    const bool is_part =
        sample.type == metrics::Type::kGauge && !metrics::TagValue(sample.tags, traits.breakdown_label).empty();
    return (series->stale && !with_stale) || is_other || is_part || sample.values.empty() ||
           !std::isfinite(sample.values[0]);
  });
  return found;
}

std::vector<const metrics::Series*> Select(const metrics::Store& store, const engines::MetricsTraits& traits,
                                           Vital vital, bool with_stale) {
  const auto names = traits.names.find(vital);
  if (names == traits.names.end()) return {};
  for (const std::string& name : names->second) {
    if (auto found = Select(store, traits, name, with_stale); !found.empty()) return found;
  }
  return {};
}

std::set<std::string, std::less<>> VitalNames() {
  std::set<std::string, std::less<>> names;
  const auto add = [&](const std::vector<std::string>& list) {
    for (const std::string& name : list) names.insert(name.substr(0, name.find('{')));
  };
  for (const engines::Engine& engine : engines::AllEngines()) {
    for (const auto& [vital, list] : engine.metrics.names) add(list);
    for (const auto& list : {engine.metrics.progress, engine.metrics.arrivals, {engine.metrics.heartbeat}}) add(list);
  }
  return names;
}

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
            .kv_cache_usage = reader.Largest(Vital::kKvCacheUsage),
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
