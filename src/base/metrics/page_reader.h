#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <vector>

#include "base/metrics/sample.h"
#include "base/secrets/redactor.h"

namespace stepscope::metrics {

// Reads Prometheus's text format, page after page of one server. A summary becomes a histogram without bins, and
// `_created` series and the client library's own `python_` and `process_` series are left out.
//
// Pages nearly always list the same series in the same order, so labels are parsed only when that layout changes.
class PageReader {
 public:
  // Of a page with too many series, those that `is_preferred` picks are read wherever they stand.
  explicit PageReader(secrets::Redactor redactor = {}, SampleFilter is_preferred = nullptr)
      : redactor_(std::move(redactor)), is_preferred_(is_preferred) {}

  // Valid until the next call. Lines that cannot be read are skipped and counted.
  const Samples& Read(std::string_view page);

  // Equal for pages that list the same series in the same order.
  std::size_t layout() const { return layout_; }
  std::size_t bad_lines() const { return bad_lines_; }
  // When the server's process started, if the page says.
  std::optional<double> process_start() const { return process_start_; }

 private:
  // Where a line's value goes.
  struct Slot {
    std::int32_t sample = -1;  // Below 0: nowhere.
    std::uint32_t value = 0;
  };

  void Rebuild(std::string_view page);

  void Redact(Tags& tags);

  secrets::Redactor redactor_;
  SampleFilter is_preferred_;
  // For each label whose values hold keys, each such value's number. It keeps their series apart.
  std::map<std::string, std::map<std::size_t, std::size_t>> hidden_;
  Samples samples_;
  std::vector<Slot> slots_;  // One for each line with a value.
  std::vector<double> values_;
  std::size_t layout_ = 0;
  std::size_t bad_lines_ = 0;
  std::optional<double> process_start_;
};

}  // namespace stepscope::metrics
