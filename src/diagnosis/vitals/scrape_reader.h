#pragma once

#include <string_view>

#include "base/metrics/prometheus_reader.h"
#include "base/metrics/store.h"
#include "diagnosis/vitals/vitals.h"
#include "knowledge/engines/series_reader.h"

namespace stepscope::vitals {

// Turns successive scrapes of one server's Prometheus metrics into vitals.
class ScrapeReader {
 public:
  // Returns the vitals since the previous scrape. `now` may come from any clock, and affects only the rates. Only the
  // gauges are known if the previous scrape had no engine's metrics, or if a counter fell because of a restart.
  Vitals Read(std::string_view scrape, Nanos now = 0) { return Read(parser_.Read(scrape), now); }
  Vitals Read(const metrics::Samples& samples, Nanos now);
  // Holds the series of the latest scrape.
  const metrics::Store& store() const { return store_; }

 private:
  metrics::PrometheusReader parser_{{}, engines::IsKnownSeries};
  metrics::Store store_;
  Nanos previous_ns_ = -1;
};

}  // namespace stepscope::vitals
