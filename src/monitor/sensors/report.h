#pragma once

#include <string>
#include <vector>

#include "base/metrics/sample.h"

namespace stepscope::sensors {

// A host, process or device that series are about.
struct Resource {
  std::string kind;
  metrics::Tags tags;
  metrics::Tags attributes;
};

struct Fault {
  std::string message;
  std::string advice;
};

// What one sensor measured at one moment. A figure that it could not measure is absent, and never 0.
struct Report {
  metrics::Samples samples;
  std::vector<Resource> resources;
  std::vector<Fault> faults;  // Each is reported once.
  std::string missing;        // Why some or all figures are missing, and what to do about it.
};

// Adds samples with the same tags, and skips the figures that could not be measured.
struct SampleSink {
  const metrics::Tags& tags;
  metrics::Samples& out;

  void Gauge(const char* name, std::optional<double> value, double divisor = 1) const {
    if (value) out.push_back(metrics::Gauge(name, tags, *value / divisor));
  }
  void Counter(std::string name, std::optional<double> total, double divisor = 1) const {
    if (total) out.push_back(metrics::Counter(std::move(name), tags, *total / divisor, true));
  }
};

}  // namespace stepscope::sensors
