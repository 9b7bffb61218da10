#pragma once

#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/metrics/store.h"
#include "knowledge/engines/metrics_traits.h"

namespace stepscope::engines {

using SeriesList = std::vector<const metrics::Series*>;

// Finds an engine's figures among the stored series, by the names in its metrics.toml. A name also matches with "_" in
// place of ":", as routers spell it. Results are valid until the store changes.
class SeriesReader {
 public:
  using Measure = std::function<std::optional<double>(const metrics::Series&)>;

  SeriesReader(const metrics::Store& store, const MetricsTraits& traits, bool with_stale = false)
      : store_(store), traits_(traits), with_stale_(with_stale) {}

  // Omits series that are a breakdown of another, and those without a finite value.
  SeriesList Named(std::string_view name) const;
  SeriesList AllOf(const std::vector<std::string>& names) const;
  // Returns the series of the first name that has any.
  SeriesList FirstFound(const std::vector<std::string>& names) const;
  SeriesList Of(Vital vital) const;
  // Returns whether one of the vital's names has any series, whatever their labels.
  bool HasFamilyOf(Vital vital) const;

  // Counts replicas of one figure only once. Returns nothing if no series has a value.
  std::optional<double> Sum(const SeriesList& list, const Measure& measure) const;
  // Sums the latest values in the same way.
  std::optional<double> Sum(const SeriesList& list, std::size_t index = 0) const;
  static std::optional<double> Largest(const SeriesList& list);

  // Returns whether the series changes only when a request ends.
  bool IsLate(const metrics::Series& series) const;

 private:
  const metrics::Store& store_;
  const MetricsTraits& traits_;
  const bool with_stale_;
};

// Returns whether any engine's metrics.toml names this series. Such series are kept when a scrape has too many.
bool IsKnownSeries(const metrics::Sample& sample);

}  // namespace stepscope::engines
