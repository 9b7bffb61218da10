#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "base/io/byte_source.h"

// Files of records, as programs and spreadsheets save them: a JSON array, JSON lines, or a table with a header and
// commas, semicolons or tabs. They may be compressed or in UTF-16. Only one row is in memory at a time.
namespace stepscope::io {

// Takes a row's JSON text, which is not checked, and the line on which it begins. Python's NaN and Infinity have become
// null, and half a surrogate pair U+FFFD. A table's row is an object of strings, with its keys in lower case. Returns
// whether to go on.
using RowVisitor = std::function<bool(std::string_view json, std::int64_t line)>;

// Whether the caller can use a column of this name. Where it is given, a table's header may follow title lines, and
// text that has no such header and is not named as a table or as JSON gives one row, a JSON string, for each line.
using ColumnTest = std::function<bool(std::string_view name)>;

inline constexpr std::size_t kRowChunkBytes = 1 << 20;

// Both throw InputError, naming the file.
void ReadRows(const std::string& path, const RowVisitor& visit, const ColumnTest& is_known = {});
void ReadRows(ByteSource& text, const std::string& name, const RowVisitor& visit,
              std::size_t chunk_bytes = kRowChunkBytes, const ColumnTest& is_known = {});

// The message for a row that its parser refuses.
std::string DescribeBadRow(std::string_view json, std::int64_t line, const std::string& name);

}  // namespace stepscope::io
