#pragma once

#include <string>

#include "base/metrics/store.h"

namespace stepscope::metrics {

// Returns the store in Prometheus's text format. Our counters end in `_total`, dots in tag names become underscores,
// and a profile becomes two counters with a `frame` label. Stale gauges are omitted, so that Prometheus marks them
// stale too.
std::string WritePrometheusText(const Store& store);

}  // namespace stepscope::metrics
