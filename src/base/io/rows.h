#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "base/io/byte_source.h"

// Reads files of records as programs and spreadsheets save them: a JSON array, JSON lines, or a table with a header and
// commas, semicolons or tabs. A file may be compressed or in UTF-16. Only one row is in memory at a time.
namespace stepscope::io {

// Receives a row's JSON text and the line on which it begins, and returns whether to continue. The text has been
// through RepairPythonJson, but may still be invalid. A table's row is an object of strings with lower-case keys.
using RowVisitor = std::function<bool(std::string_view json, std::int64_t line)>;

// Says whether the caller can use a column of this name. If the caller gives such a test, a table's header may follow
// title lines, and a file that is neither a table nor JSON yields one JSON string for each line.
using ColumnTest = std::function<bool(std::string_view name)>;

inline constexpr std::size_t kRowChunkBytes = 1 << 20;

// These throw an InputError that names the file.
void ReadRows(const std::string& path, const RowVisitor& visit, const ColumnTest& is_known = {});
void ReadRows(ByteSource& text, const std::string& name, const RowVisitor& visit,
              std::size_t chunk_bytes = kRowChunkBytes, const ColumnTest& is_known = {});

// Returns the error message for a row that could not be parsed.
std::string DescribeBadRow(std::string_view json, std::int64_t line, const std::string& name);

}  // namespace stepscope::io
