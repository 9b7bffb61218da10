#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/core/enum_names.h"
#include "base/core/json.h"
#include "base/core/units.h"
#include "base/io/rows.h"
#include "serving/workload/options.h"

// Reads the rows of a user's file, and finds their fields under the names that other tools give them, which are in
// resources/prompt_fields.toml.
namespace stepscope::workload {

enum class Field : std::uint8_t { kPrompt, kDialogue, kInputLength, kOutputLength, kTime, kBlocks, kSystem };
constexpr auto NamesOf(Field) {
  using enum Field;
  return std::to_array<Named<Field>>({{kPrompt, "prompt"},
                                      {kDialogue, "dialogue"},
                                      {kInputLength, "input_length"},
                                      {kOutputLength, "output_length"},
                                      {kTime, "time"},
                                      {kBlocks, "blocks"},
                                      {kSystem, "system"}});
}

// Returns whether a value is null, an empty list or a blank cell.
bool IsBlank(const Json& value);

// Returns the key under which `object` has the field, preferring a key with a value, or nothing if there is none.
// `asked` is a name that the user gave, which takes precedence.
std::string KeyOf(const Json& object, Field field, const std::string& asked = "");
// Returns null if there is no such key.
const Json& ValueOf(const Json& object, Field field, const std::string& asked = "");

// Returns the size in seconds of the unit that ends a name such as "timestamp_ms".
std::optional<double> UnitInName(std::string_view name);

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
