#include "knowledge/engines/series_reader.h"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>

#include "base/core/text.h"
#include "knowledge/engines/engine.h"

namespace stepscope::engines {
namespace {

std::string_view FamilyName(std::string_view name) { return name.substr(0, name.find('{')); }
std::string RouterSpelling(std::string_view name) { return Replaced(FamilyName(name), ":", "_"); }

// Returns whether the sample matches the name's "{label=start}" selector. A name without one matches every sample.
bool MatchesSelector(std::string_view name, const metrics::Sample& sample) {
  const std::size_t brace = name.find('{'), equals = name.find('=');
  return brace == name.npos || metrics::TagValue(sample.tags, name.substr(brace + 1, equals - brace - 1))
                                   .starts_with(name.substr(equals + 1, name.size() - equals - 2));
}

// Returns every name in any metrics.toml, keyed by its family in the routers' spelling.
std::multimap<std::string, std::string> WantedNames() {
  std::multimap<std::string, std::string> wanted;
  const auto add = [&](const std::vector<std::string>& names) {
    for (const std::string& name : names) wanted.emplace(RouterSpelling(name), name);
  };
  for (const Engine& engine : AllEngines()) {
    const MetricsTraits& traits = engine.metrics;
    for (const auto& [vital, names] : traits.names) add(names);
    for (const auto* names : {&traits.other_queues, &traits.progress, &traits.arrivals, &traits.paused_while})
      add(*names);
    add({traits.heartbeat, traits.awake});
    for (const PauseRule& rule : traits.pauses) {
      for (const std::string& counter : traits.route_counters) {
        const std::string start = std::string(FamilyName(counter)) + "{" + traits.route_label + "=";
        add({start + rule.begin + "}", start + rule.end + "}"});
      }
    }
  }
  return wanted;
}

}  // namespace

SeriesList SeriesReader::Named(std::string_view name) const {
  const auto find = [&](std::string_view family) {
    SeriesList found = store_.Named(family);
    std::erase_if(found, [&](const metrics::Series* series) {
      const metrics::Sample& sample = series->latest;
      const bool is_part =
          sample.type == metrics::Type::kGauge && !metrics::TagValue(sample.tags, traits_.breakdown_label).empty();
      return (series->stale && !with_stale_) || !MatchesSelector(name, sample) || is_part || sample.values.empty() ||
             !std::isfinite(sample.values[0]);
    });
    return found;
  };
  SeriesList found = find(FamilyName(name));
  if (found.empty()) found = find(RouterSpelling(name));
  return found;
}

SeriesList SeriesReader::AllOf(const std::vector<std::string>& names) const {
  SeriesList all;
  for (const std::string& name : names) std::ranges::copy(Named(name), std::back_inserter(all));
  return all;
}

SeriesList SeriesReader::FirstFound(const std::vector<std::string>& names) const {
  for (const std::string& name : names) {
    if (SeriesList found = Named(name); !found.empty()) return found;
  }
  return {};
}

SeriesList SeriesReader::Of(Vital vital) const {
  const auto names = traits_.names.find(vital);
  SeriesList found = names == traits_.names.end() ? SeriesList() : FirstFound(names->second);
  if (vital == Vital::kWaiting) std::ranges::copy(AllOf(traits_.other_queues), std::back_inserter(found));
  return found;
}

bool SeriesReader::HasFamilyOf(Vital vital) const {
  const auto names = traits_.names.find(vital);
  return names != traits_.names.end() &&
         std::ranges::any_of(names->second, [&](const std::string& name) { return !Named(FamilyName(name)).empty(); });
}

std::optional<double> SeriesReader::Sum(const SeriesList& list, const Measure& measure) const {
  std::map<std::pair<std::string, metrics::Tags>, double> distinct;
  for (const metrics::Series* series : list) {
    const std::optional<double> value = measure(*series);
    if (!value) continue;
    metrics::Tags tags = series->latest.tags;
    std::erase_if(tags, [&](const auto& tag) { return std::ranges::count(traits_.replica_labels, tag.first) > 0; });
    double& largest = distinct[{series->latest.name, std::move(tags)}];
    largest = std::max(largest, *value);
  }
  std::optional<double> total;
  for (const auto& [key, value] : distinct) total = total.value_or(0) + value;
  return total;
}

std::optional<double> SeriesReader::Sum(const SeriesList& list, std::size_t index) const {
  return Sum(list, [&](const metrics::Series& series) {
    return index < series.latest.values.size() ? std::optional(series.latest.values[index]) : std::nullopt;
  });
}

std::optional<double> SeriesReader::Largest(const SeriesList& list) {
  std::optional<double> largest;
  for (const metrics::Series* series : list) largest = std::max(largest, std::optional(series->latest.values[0]));
  return largest;
}

bool SeriesReader::IsLate(const metrics::Series& series) const {
  return std::ranges::count(traits_.late, RouterSpelling(series.latest.name), RouterSpelling) > 0;
}

bool IsKnownSeries(const metrics::Sample& sample) {
  static const std::multimap<std::string, std::string> wanted = WantedNames();
  const auto [first, last] = wanted.equal_range(RouterSpelling(sample.name));
  return std::any_of(first, last, [&](const auto& entry) { return MatchesSelector(entry.second, sample); });
}

}  // namespace stepscope::engines
