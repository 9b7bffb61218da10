// Encodes OTLP's protobuf requests. The field numbers are those of opentelemetry-proto v1, and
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

}  // namespace stepscope::otlp
