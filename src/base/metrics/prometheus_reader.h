#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "base/metrics/sample.h"
#include "base/secrets/redactor.h"

namespace stepscope::metrics {

// Reads successive scrapes of one server in Prometheus's text format. A summary becomes a histogram without bins.
// `_created` series, and the client library's own `python_` and `process_` series, are dropped.
//
// Scrapes nearly always list the same series in the same order, so labels are parsed only when that layout changes.
class PrometheusReader {
 public:
  // If a scrape has too many series, those that `is_preferred` selects are kept wherever they appear.
  explicit PrometheusReader(secrets::Redactor redactor = {}, SampleFilter is_preferred = nullptr)
      : redactor_(std::move(redactor)), is_preferred_(is_preferred) {}

  // The result is valid until the next call. Lines that cannot be parsed are skipped and counted.
  const Samples& Read(std::string_view scrape);

  // Returns a hash that is equal for scrapes that list the same series in the same order.
  std::size_t layout() const { return layout_; }
  std::size_t bad_lines() const { return bad_lines_; }
  // Returns when the server's process started, if the scrape says.
  std::optional<double> process_start() const { return process_start_; }

 private:
  // The sample, and the index in its values, that receive one line's value.
  struct Slot {
    std::int32_t sample = -1;  // This is negative if the line is dropped.
    std::uint32_t value = 0;
  };

  void Rebuild(std::string_view scrape);

  void Redact(Tags& tags);

  secrets::Redactor redactor_;
  SampleFilter is_preferred_;
  // Numbers the redacted values of each label, by their hashes, so that their series stay distinct.
  std::map<std::string, std::map<std::size_t, std::size_t>> hidden_;
  Samples samples_;
  std::vector<Slot> slots_;  // One for each line with a value.
  std::vector<double> values_;
  std::size_t layout_ = 0;
  std::size_t bad_lines_ = 0;
  std::optional<double> process_start_;
};

}  // namespace stepscope::metrics
