// Encodes OTLP's requests and decodes its responses. Field numbers follow opentelemetry-proto v1, and
// tests/monitor/fleet_check.py decodes the payloads with OpenTelemetry's own definitions.
#pragma once

#include <string>
#include <vector>

#include "base/metrics/store.h"
#include "diagnosis/console/entry.h"
#include "monitor/history/records.h"

namespace stepscope::otlp {

// Returns an ExportMetricsServiceRequest with every series, cumulative since `start_ns`. A profile becomes two sums
// with a `frame` attribute, as it does for Prometheus.
std::string EncodeMetrics(const metrics::Store& store, const metrics::Tags& resource, Nanos start_ns);

// Returns a LogRecord for the entry's latest `occurrences`.
std::string EncodeLogRecord(const console::Entry& entry, std::int64_t occurrences, bool is_root_cause);
std::string EncodeLogRecord(const history::Incident& incident, bool is_end);
// Wraps encoded LogRecords or Metrics in an export request, which has the same layout for both.
std::string EncodeRequest(const std::vector<std::string>& items, const metrics::Tags& resource);

// The `partial_success` field of a collector's response, which has the same layout for metrics and logs.
struct Rejection {
  std::int64_t count = 0;
  std::string reason;
};
// Returns an empty Rejection for bytes that are not such a response.
Rejection DecodeRejection(std::string_view answer);

}  // namespace stepscope::otlp
