// OTLP's protobuf requests. Field numbers are those of opentelemetry-proto v1; a check in CI decodes the payloads with
// OpenTelemetry's own definitions.
#pragma once

#include <string>
#include <vector>

#include "base/metrics/store.h"
#include "diagnosis/console/entry.h"
#include "monitor/history/records.h"

namespace stepscope::otlp {

// An ExportMetricsServiceRequest with every series, cumulative since `start_ns`. A profile is two sums with a `frame`
// attribute, as on the Prometheus page.
std::string EncodeMetrics(const metrics::Store& store, const metrics::Tags& resource, Nanos start_ns);

// A LogRecord for the entry's latest `occurrences`.
std::string EncodeLogRecord(const console::Entry& entry, std::int64_t occurrences, bool is_root_cause);
std::string EncodeLogRecord(const history::Incident& incident, bool of_end);
// An ExportLogsServiceRequest.
std::string EncodeLogs(const std::vector<std::string>& records, const metrics::Tags& resource);

}  // namespace stepscope::otlp
