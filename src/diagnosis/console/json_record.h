#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/json.h"
#include "diagnosis/console/patterns.h"

namespace stepscope::console {

// Returns null if the text is not a JSON object. An object that was truncated inside a string is closed first.
Json ParseJsonLine(std::string_view text);

// A log message that was written as one line of JSON. resources/json_logs.toml names its fields.
class JsonRecord {
 public:
  // Returns nothing if the JSON is not a log record.
  static std::optional<JsonRecord> From(const Json& json);

  bool has_level() const { return !level_.empty(); }
  // Returns the lines that a plain logger would have written, with the tags of `outer`. They point into this record.
  std::vector<Line> Lines(const Line& outer) const;

 private:
  std::string id_;  // Takes the place of the header that each of its lines would have.
  std::string text_, level_, process_, logger_;
  std::optional<int> pid_;
};

// Returns the output that a log collector has wrapped in JSON, with its line ending if it has one.
std::optional<std::string> WrappedOutput(const Json& json);
// These return the time and the container that a logger or a collector gave a line, as it wrote them, or "".
std::string TimeOfJsonLine(const Json& json);
std::string ServerOfJsonLine(const Json& json);

// Returns the line of output that a log collector has wrapped in JSON, or nothing for any other text.
std::optional<std::string> UnwrapLine(std::string_view text);

}  // namespace stepscope::console
