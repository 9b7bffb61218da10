#include "monitor/observer/vitals.h"

#include <algorithm>
#include <cmath>

namespace stepscope::observer {
namespace {

using engines::Vital;

class VitalsReader {
 public:
  VitalsReader(const metrics::Store& store, const metrics::Window& window, const engines::MetricsTraits& traits,
               bool with_stale)
      : store_(store), window_(window), traits_(traits), with_stale_(with_stale) {}

  std::vector<const metrics::Series*> Find(Vital vital) const {
    std::vector<const metrics::Series*> found;
    const auto names = traits_.names.find(vital);
    if (names == traits_.names.end()) return found;
    for (const std::string& name : names->second) {
      found = store_.Named(name);
      std::erase_if(found, [&](const metrics::Series* series) {
        const bool is_part = series->latest.type == metrics::Type::kGauge &&
                             !metrics::TagValue(series->latest.tags, traits_.breakdown_label).empty();
        return (series->stale && !with_stale_) || is_part || series->latest.values.empty() ||
               !std::isfinite(series->latest.values[0]);
      });
      if (!found.empty()) break;
    }
    return found;
  }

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
    return Total(vital, [&](const metrics::Series& series) { return window_.PerSecond(series); });
  }
  std::optional<double> Mean(Vital vital) const {
    const auto count = Sum(vital, metrics::kCount), sum = Sum(vital, metrics::kSum);
    return count > 0 && sum ? std::optional(*sum / *count) : std::nullopt;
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
            .first_token_s = reader.Mean(Vital::kFirstToken),
            .between_tokens_s = reader.Mean(Vital::kBetweenTokens)};
  }
  return {};
}

}  // namespace stepscope::observer
