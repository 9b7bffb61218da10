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

// One row of a user's file. Its methods throw InputError, naming the line.
class FileRow {
 public:
  FileRow(std::string_view json, std::int64_t line, const std::string& path);

  const Json& json() const { return json_; }
  std::int64_t line() const { return line_; }
  // Nothing where `object` has no value for the key. It may be written as a spreadsheet or pandas does: "8", 7.0.
  std::optional<double> Number(const Json& object, const std::string& key) const;
  // The same for a number of tokens; 0 where there is none, or it is not positive.
  int Length(const Json& object, const std::string& key) const;
  // The list that a table holds as the text of one cell. Any other value is returned as it is.
  Json List(const Json& object, const std::string& key) const;
  // Before the turn that `object` describes; 0 where it gives none.
  Nanos Delay(const Json& object) const;
  [[noreturn]] void Refuse(std::string_view problem) const;

 private:
  Json json_;
  std::int64_t line_;
  const std::string& path_;
};

// Reads the rows of the options' file. In plain text, each line is a row.
void ReadFileRows(const DatasetOptions& options, const io::RowVisitor& visit);

}  // namespace stepscope::workload
