#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <random>
#include <string>
#include <string_view>
#include <vector>

#include "base/metrics/sample.h"
#include "diagnosis/console/entry.h"
#include "monitor/history/records.h"

namespace stepscope::otlp {

// Parses the value of OTEL_EXPORTER_OTLP_HEADERS or OTEL_RESOURCE_ATTRIBUTES, such as "a=1,b=x%20y".
metrics::Tags ParseKeyValues(std::string_view text);

// Pushes to a collector over OTLP/HTTP. Metrics are cumulative, so only the latest values are sent. Log records wait in
// a bounded queue while the collector is unreachable. It is not thread-safe.
class Exporter {
 public:
  // `endpoint` is the collector's base URL, before /v1/metrics. Throws InputError.
  Exporter(std::string_view endpoint, const metrics::Tags& headers, metrics::Tags resource);

  // Queues what is new since the last call. The first entry is the root cause if it is an error.
  void QueueErrors(const std::vector<console::Entry>& entries);
  // Queues one record when the incident is first seen, and one each time that it ends.
  void QueueIncident(const history::Incident& incident);
  struct Outcome {
    std::string problem;    // Why the collector refused a whole request.
    std::string rejection;  // What it rejected from a request that it accepted.
    bool may_recover = false;
    Nanos retry_after = 0;
  };
  // Sends the queued records and then the metrics, and waits for the responses.
  Outcome Push(std::string metrics, std::chrono::milliseconds timeout);
  // Returns the extra time to wait before the next push. That is the time that the collector asked for, or else a
  // back-off that starts at `interval` and doubles with each failure.
  Nanos PauseAfter(const Outcome& outcome, Nanos interval);

  // Returns whether the collector has asked for no push yet, not even a last one.
  bool MustWait() const { return metrics::Now() < wait_until_ns_; }
  const metrics::Tags& resource() const { return resource_; }
  std::int64_t dropped_records() const { return dropped_; }

 private:
  void Queue(std::string record);

  std::string base_;
  std::vector<std::string> headers_;
  metrics::Tags resource_;
  std::map<std::int64_t, std::int64_t> counts_sent_;  // By the entry's id.
  std::map<int, Nanos> ends_sent_;                    // By the incident's number.
  std::vector<std::string> queue_;
  std::size_t queued_bytes_ = 0;
  std::int64_t dropped_ = 0;
  Nanos back_off_ = 0, wait_until_ns_ = 0;
  std::minstd_rand jitter_{std::random_device()()};
};

}  // namespace stepscope::otlp
