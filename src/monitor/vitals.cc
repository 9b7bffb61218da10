#include "monitor/vitals.h"

#include <algorithm>
#include <cmath>

namespace stepscope::monitor {
namespace {

class VitalsReader {
 public:
  VitalsReader(const metrics::Store& store, const metrics::Window& window, const Vocabulary& vocabulary,
               bool with_stale)
      : store_(store), window_(window), vocabulary_(vocabulary), with_stale_(with_stale) {}

  std::vector<const metrics::Series*> Find(std::string_view word) const {
    std::vector<const metrics::Series*> found;
    const auto names = vocabulary_.names.find(word);
    if (names == vocabulary_.names.end()) return found;
    for (const std::string& name : names->second) {
      found = store_.Named(name);
      std::erase_if(found, [&](const metrics::Series* series) {
        const bool is_part = series->latest.type == metrics::Type::kGauge &&
                             !metrics::TagValue(series->latest.tags, vocabulary_.breakdown_label).empty();
        return (series->stale && !with_stale_) || is_part || series->latest.values.empty() ||
               !std::isfinite(series->latest.values[0]);
      });
      if (!found.empty()) break;
    }
    return found;
  }

  // Adds series up, counting replicas once.
  template <typename Measure>
  std::optional<double> Total(std::string_view word, Measure measure) const {
    const auto& replicas = vocabulary_.replica_labels;
    std::map<metrics::Tags, double> distinct;
    for (const metrics::Series* series : Find(word)) {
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

  std::optional<double> Sum(std::string_view word, std::size_t index = 0) const {
    return Total(word, [&](const metrics::Series& series) {
      const std::vector<double> values = window_.Values(series);
      return index < values.size() ? std::optional(values[index]) : std::nullopt;
    });
  }
  std::optional<double> Rate(std::string_view word) const {
    return Total(word, [&](const metrics::Series& series) { return window_.PerSecond(series); });
  }
  std::optional<double> Mean(std::string_view word) const {
    const auto count = Sum(word, metrics::kCount), sum = Sum(word, metrics::kSum);
    return count > 0 && sum ? std::optional(*sum / *count) : std::nullopt;
  }
  std::optional<double> Largest(std::string_view word) const {
    std::optional<double> largest;
    for (const metrics::Series* series : Find(word))
      largest = std::max(largest, std::optional(series->latest.values[0]));
    return largest;
  }

 private:
  const metrics::Store& store_;
  const metrics::Window& window_;
  const Vocabulary& vocabulary_;
  const bool with_stale_;
};

}  // namespace

Vitals MeasureVitals(const metrics::Store& store, const metrics::Window& window, bool with_stale) {
  for (const Vocabulary& vocabulary : AllVocabularies()) {
    const VitalsReader reader(store, window, vocabulary, with_stale);
    const auto on_page = [&](const auto& entry) { return !reader.Find(entry.first).empty(); };
    if (std::none_of(vocabulary.names.begin(), vocabulary.names.end(), on_page)) continue;
    return {.vocabulary = &vocabulary,
            .running = reader.Sum("running"),
            .waiting = reader.Sum("waiting"),
            .paused = reader.Sum("paused"),
            .kv_cache_usage = reader.Largest("kv_cache_usage"),
            .input_tokens_per_second = reader.Rate("input_tokens"),
            .output_tokens_per_second = reader.Rate("output_tokens"),
            .requests_per_second = reader.Rate("requests"),
            .preemptions = reader.Sum("preemptions"),
            .first_token_s = reader.Mean("first_token"),
            .between_tokens_s = reader.Mean("between_tokens")};
  }
  return {};
}

}  // namespace stepscope::monitor
