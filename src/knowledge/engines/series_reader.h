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

// Finds an engine's figures among stored series, by the names in its metrics.toml. A name is also found with "_" in
// place of ":", which is how routers spell it. Results are valid until the store changes.
class SeriesReader {
 public:
  using Measure = std::function<std::optional<double>(const metrics::Series&)>;

  SeriesReader(const metrics::Store& store, const MetricsTraits& traits, bool with_stale = false)
      : store_(store), traits_(traits), with_stale_(with_stale) {}

  // Leaves out series that are parts of another, and those that have no number.
  SeriesList Named(std::string_view name) const;
  SeriesList AllOf(const std::vector<std::string>& names) const;
  // The series of the first name that has any.
  SeriesList BestOf(const std::vector<std::string>& names) const;
  SeriesList Of(Vital vital) const;

  // Counts replicas once. Nothing where no series has a value.
  std::optional<double> Sum(const SeriesList& list, const Measure& measure) const;
  // The same, of the latest values.
  std::optional<double> Sum(const SeriesList& list, std::size_t index = 0) const;
  static std::optional<double> Largest(const SeriesList& list);

  // Whether it moves only when a request ends.
  bool IsLate(const metrics::Series& series) const;

 private:
  const metrics::Store& store_;
  const MetricsTraits& traits_;
  const bool with_stale_;
};

// Whether any engine's metrics.toml asks for this series. Such series are kept when a page has too many.
bool IsWanted(const metrics::Sample& sample);

}  // namespace stepscope::engines
