#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/json.h"
#include "diagnosis/console/patterns.h"

namespace stepscope::console {

// Null where the text is no JSON object. One that was cut short for its length is closed, if that is possible.
Json JsonLine(std::string_view text);

// A log message that was written as one line of JSON. resources/json_logs.toml names its fields.
class JsonRecord {
 public:
  // Nothing where it is no such record.
  static std::optional<JsonRecord> From(const Json& json);

  bool has_level() const { return !level_.empty(); }
  // The lines that a plain logger would have written, behind the tags of `outer`. They point into this record.
  std::vector<Line> Lines(const Line& outer) const;

 private:
  std::string id_;  // Stands for the header that each of its lines would have.
  std::string text_, level_, process_, logger_;
  std::optional<int> pid_;
};

// The line of a program's output that a log collector has wrapped in JSON. Nothing for any other text.
std::optional<std::string> UnwrappedLine(std::string_view text);

}  // namespace stepscope::console
