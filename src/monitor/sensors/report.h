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

// A fault of a device.
struct Fault {
  std::string message;
  std::string advice;
};

// What one sensor saw at one moment. What it could not measure is absent, never 0.
struct Report {
  metrics::Samples samples;
  std::vector<Resource> resources;
  std::vector<Fault> faults;  // Each is reported once.
  std::string missing;        // Why there is nothing, or less than usual, with the remedy.
};

}  // namespace stepscope::sensors
