#include "base/io/rows.h"

#include <csv.h>
#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "base/core/error.h"
#include "base/core/json.h"
#include "base/core/numbers.h"
#include "base/core/text.h"
#include "base/core/units.h"

namespace stepscope::io {
namespace {

constexpr std::size_t kLongestRow = std::size_t{256} << 20;
constexpr std::size_t kLongestHeader = 1 << 16;

[[noreturn]] void RefuseLongRow(std::int64_t line, const std::string& name) {
  throw InputError(
      fmt::format("the row at line {} of {} is over {}, which is the limit. Check that it ends, or save "
                  "one JSON object on each line.",
                  line, name, FormatBytes(kLongestRow)));
}

// Of "\uD83D" and its like, at `at`; else 0.
unsigned EscapedUnit(std::string_view row, std::size_t at) {
  if (at + 6 > row.size() || row.substr(at, 2) != "\\u") return 0;
  return ParseNumber<unsigned>(row.substr(at + 2, 4), 16).value_or(0);
}

// Makes valid JSON of what Python's json module also writes.
std::string Standardised(std::string_view row) {
  std::string out;
  bool in_string = false;
  for (std::size_t at = 0; at < row.size();) {
    std::size_t length = in_string && row[at] == '\\' ? 2 : 1;
    std::string_view instead;
    if (const unsigned unit = in_string ? EscapedUnit(row, at) : 0; unit >> 11 == 0x1B) {
      const bool paired = unit >> 10 == 0x36 && EscapedUnit(row, at + 6) >> 10 == 0x37;
      length = paired ? 12 : 6;
      if (!paired) instead = "\\ufffd";
    }
    for (const std::string_view word : {"NaN", "Infinity", "-Infinity"}) {
      if (in_string || !row.substr(at).starts_with(word)) continue;
      length = word.size();
      instead = "null";
    }
    in_string ^= row[at] == '"';
    out += instead.empty() ? row.substr(at, length) : instead;
    at += length;
  }
  return out;
}

// Finds where each value ends. An array at the top is taken apart.
class JsonRows {
 public:
  JsonRows(const std::string& name, const RowVisitor& visit) : name_(name), visit_(visit) {}

  // False once the visitor has had enough.
  bool Feed(std::string_view bytes) {
    std::size_t start = 0;
    for (std::size_t at = 0; at < bytes.size(); ++at) {
      if (in_string_ && !escaped_) {
        while (at + 1 < bytes.size() && bytes[at] != '"' && bytes[at] != '\\' && bytes[at] != '\n') ++at;
      }
      const char c = bytes[at];
      if (!in_row_) {
        if (IsBetweenRows(c)) continue;
        start = at;
        row_line_ = line_;
        in_row_ = true;
      }
      if (!EndsRow(c)) continue;
      row_.append(bytes.substr(start, at - start + (c == ',' || (c == ']' && depth_ < 0) ? 0 : 1)));
      in_array_ = in_array_ && depth_ >= 0;
      if (!Emit()) return false;
    }
    if (in_row_) row_.append(bytes.substr(start));
    if (row_.size() > kLongestRow) RefuseLongRow(row_line_, name_);
    return true;
  }

  void Finish() {
    if (in_row_ && !Emit()) return;
    if (in_array_)
      throw InputError(fmt::format("{} ends inside its JSON array, so it is cut short. Save it again.", name_));
  }

 private:
  bool IsBetweenRows(char c) {
    line_ += c == '\n' ? 1 : 0;
    if (c == (in_array_ ? ']' : '[')) {
      in_array_ = !in_array_;
      return true;
    }
    return c == ',' || c == ' ' || c == '\t' || c == '\r' || c == '\n';
  }

  bool EndsRow(char c) {
    line_ += c == '\n' ? 1 : 0;
    if (std::exchange(escaped_, false)) {
      odd_ |= c == 'u';
      return false;
    }
    if (in_string_) {
      escaped_ = c == '\\';
      in_string_ = c != '"';
      return c == '\n' || (!in_string_ && depth_ == 0);  // No string has a line end, so that row is broken.
    }
    in_string_ = c == '"';
    odd_ |= c == 'N' || c == 'I';
    depth_ += c == '{' || c == '[' ? 1 : c == '}' || c == ']' ? -1 : 0;
    return depth_ <= 0 && (c == '}' || c == ']' || c == ',' || c == '\n');
  }

  bool Emit() {
    // Most escapes are of ordinary characters.
    const bool mend = odd_ && (Contains(row_, "\\ud") || Contains(row_, "\\uD") || Contains(row_, "NaN") ||
                               Contains(row_, "Infinity"));
    const bool more = visit_(mend ? Standardised(row_) : row_, row_line_);
    row_.clear();
    depth_ = 0;
    in_row_ = in_string_ = odd_ = false;
    return more;
  }

  const std::string& name_;
  const RowVisitor& visit_;
  std::string row_;
  std::int64_t line_ = 1, row_line_ = 1, depth_ = 0;
  bool in_array_ = false, in_row_ = false, in_string_ = false, escaped_ = false, odd_ = false;
};

class TableRows {
 public:
  TableRows(const std::string& name, const RowVisitor& visit, char separator) : name_(name), visit_(visit) {
    csv_init(&parser_, CSV_STRICT_FINI);
    csv_set_delim(&parser_, separator);
    csv_set_space_func(&parser_, [](unsigned char) { return 0; });
  }
  ~TableRows() { csv_free(&parser_); }
  TableRows(const TableRows&) = delete;
  TableRows& operator=(const TableRows&) = delete;

  bool Feed(std::string_view bytes) {
    unfinished_ += bytes.size();
    csv_parse(&parser_, bytes.data(), bytes.size(), EndCell, EndRow, this);
    if (unfinished_ > kLongestRow) RefuseLongRow(line_, name_);
    return Flush();
  }

  void Finish() {
    const bool closed = csv_fini(&parser_, EndCell, EndRow, this) == 0;
    if (Flush() && !closed)
      throw InputError(
          fmt::format("the row at line {} of {} opens a quote that never closes. Save it again.", line_, name_));
  }

 private:
  // No exception may pass through the library, so rows wait here.
  static void EndCell(void* text, std::size_t size, void* self) {
    static_cast<TableRows*>(self)->cells_.emplace_back(size > 0 ? static_cast<const char*>(text) : "", size);
  }
  static void EndRow(int, void* self) {
    auto& table = *static_cast<TableRows*>(self);
    table.rows_.push_back(std::exchange(table.cells_, {}));
    table.unfinished_ = 0;
  }

  bool Flush() {
    for (const std::vector<std::string>& cells : std::exchange(rows_, {})) {
      const std::int64_t line = line_++;
      for (const std::string& cell : cells) line_ += std::ranges::count(cell, '\n');
      const auto filled = [](const std::string& cell) { return !Trim(cell).empty(); };
      if (std::ranges::none_of(cells, filled)) continue;
      if (std::ranges::any_of(cells, [](const std::string& cell) { return ValidUtf8(cell) != cell; }))
        throw InputError(DescribeBadRow(Join(cells, ""), line, name_));
      if (header_.empty()) {
        for (const std::string& cell : cells) header_.push_back(Lower(Trim(cell)));
        continue;
      }
      if (cells.size() > header_.size() && std::any_of(cells.begin() + std::ssize(header_), cells.end(), filled)) {
        throw InputError(
            fmt::format("line {} of {} has more cells than the first line has names. Give a table with a "
                        "header and quotes around its text, or one JSON object on each line.",
                        line, name_));
      }
      Json row = Json::object();
      for (std::size_t i = 0; i < std::min(cells.size(), header_.size()); ++i) row.emplace(header_[i], cells[i]);
      if (!visit_(DumpJson(row, -1), line)) return false;
    }
    return true;
  }

  const std::string& name_;
  const RowVisitor& visit_;
  csv_parser parser_{};
  std::vector<std::string> header_, cells_;
  std::vector<std::vector<std::string>> rows_;
  std::int64_t line_ = 1;
  std::size_t unfinished_ = 0;
};

// The one that the header uses most. Excel may name it in a line of its own, which is removed.
char TakeSeparator(std::string_view& start) {
  const std::string_view line = Trim(start.substr(0, start.find_first_of("\r\n")));
  if (start.starts_with("sep=") && line.size() == 5) {
    start.remove_prefix(5);
    return line[4];
  }
  return std::ranges::max({',', ';', '\t'}, {}, [&](char c) { return std::ranges::count(line, c); });
}

template <typename Rows>
void FeedAll(Rows rows, std::string_view start, ByteSource& text, std::size_t chunk_bytes) {
  std::string chunk(chunk_bytes, '\0');
  for (std::string_view bytes = start; !bytes.empty(); bytes = {chunk.data(), text.Read(chunk.data(), chunk.size())}) {
    for (; !bytes.empty(); bytes.remove_prefix(std::min(bytes.size(), chunk_bytes))) {
      if (!rows.Feed(bytes.substr(0, chunk_bytes))) return;
    }
  }
  rows.Finish();
}

}  // namespace

void ReadRows(ByteSource& text, const std::string& name, const RowVisitor& visit, std::size_t chunk_bytes) {
  const std::string first = text.ReadUpTo(kLongestHeader);
  std::string_view start = first;
  const std::string_view content = Trim(start);
  if (content.empty() || content[0] == '{' || content[0] == '[')
    return FeedAll(JsonRows(name, visit), start, text, chunk_bytes);
  if (start.starts_with("PAR1") || start.starts_with("PK\3\4")) {
    throw InputError(fmt::format("{} is a {}. Save its rows as CSV or as JSON lines.", name,
                                 start[1] == 'A' ? "Parquet file" : "workbook or a zip archive"));
  }
  const char separator = TakeSeparator(start);
  FeedAll(TableRows(name, visit, separator), start, text, chunk_bytes);
}

void ReadRows(const std::string& path, const RowVisitor& visit) {
  SourceState state;
  const std::unique_ptr<ByteSource> text = Decode(OpenFile(path, state), state);
  try {
    ReadRows(*text, path, visit);
  } catch (const InputError&) {
    state.RefuseDamage(path);  // The likelier cause.
    throw;
  }
  state.RefuseDamage(path);
}

std::string DescribeBadRow(std::string_view json, std::int64_t line, const std::string& name) {
  if (ValidUtf8(json) != json) return fmt::format("line {} of {} is not UTF-8. Save the file as UTF-8.", line, name);
  return fmt::format("line {} of {} is not valid JSON. {}", line, name,
                     json.starts_with("{'") ? "It looks like Python's own notation: write each row with json.dumps."
                                            : "Give a JSON array, or one JSON object on each line.");
}

}  // namespace stepscope::io
