#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/core/json.h"
#include "base/core/units.h"
#include "base/io/rows.h"
#include "serving/workload/options.h"

namespace stepscope::workload {

// One row of a user's file. Its methods throw an InputError that names the line.
class FileRow {
 public:
  FileRow(std::string_view json, std::int64_t line, const std::string& path);

  const Json& json() const { return json_; }
  std::int64_t line() const { return line_; }
  // Returns nothing if `object` has no value for the key. Accepts "8" and 7.0, as spreadsheets and pandas write them.
  std::optional<double> Number(const Json& object, const std::string& key) const;
  // Reads a number of tokens. Returns 0 if it is missing or not positive.
  int Length(const Json& object, const std::string& key) const;
  // Parses a list that a table holds as the text of one cell. Any other value is returned unchanged.
  Json List(const Json& object, const std::string& key) const;
  // Returns the delay before the turn that `object` describes, or 0.
  Nanos Delay(const Json& object) const;
  [[noreturn]] void Reject(std::string_view problem) const;

 private:
  Json json_;
  std::int64_t line_;
  const std::string& path_;
};

// Reads the rows of `options.path`. In a plain text file, each line is a row.
void ReadFileRows(const DatasetOptions& options, const io::RowVisitor& visit);

}  // namespace stepscope::workload
