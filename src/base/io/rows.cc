#include "base/io/rows.h"

#include <csv.h>
#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <utility>
#include <vector>

#include "base/core/error.h"
#include "base/core/json.h"
#include "base/core/numbers.h"
#include "base/core/pattern.h"
#include "base/core/text.h"
#include "base/core/units.h"

namespace stepscope::io {
namespace {

constexpr std::size_t kLongestRow = std::size_t{256} << 20;
constexpr std::size_t kLongestHeader = 1 << 16;
constexpr std::int64_t kMostTitleLines = 20;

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

// Cuts the bytes at each CR or LF, for a reader with Take(text, ending, line) and Finish().
template <typename Reader>
class LineCutter {
 public:
  LineCutter(const std::string& name, Reader& reader) : name_(name), reader_(reader) {}

  bool Feed(std::string_view bytes) {
    for (;;) {
      const auto end = std::ranges::find_if(bytes, [](char c) { return c == '\n' || c == '\r'; });
      text_.append(bytes.begin(), end);
      if (text_.size() > kLongestRow) RefuseLongRow(line_, name_);
      if (end == bytes.end()) return true;
      if (!EndLine(*end)) return false;
      bytes = {end + 1, bytes.end()};
    }
  }

  void Finish() {
    if (text_.empty() || EndLine('\n')) reader_.Finish();
  }

 private:
  bool EndLine(char ending) {
    const bool completes_crlf = std::exchange(after_cr_, ending == '\r') && ending == '\n' && text_.empty();
    if (ValidUtf8(text_) != text_) throw InputError(DescribeBadRow(text_, line_, name_));
    const bool more = reader_.Take(text_, ending, line_);
    line_ += completes_crlf ? 0 : 1;
    text_.clear();
    return more;
  }

  const std::string& name_;
  Reader& reader_;
  std::string text_;
  std::int64_t line_ = 1;
  bool after_cr_ = false;
};

struct TextRows {
  const RowVisitor& visit;

  bool Take(std::string_view text, char, std::int64_t line) const {
    return Trim(text).empty() || visit(DumpJson(text, -1), line);
  }
  void Finish() const {}
};

using Cells = std::vector<std::string>;

// Collects the cells of one row with libcsv.
class CellParser {
 public:
  CellParser(char separator, unsigned char options) {
    csv_init(&parser_, options);
    csv_set_delim(&parser_, separator);
    csv_set_space_func(&parser_, [](unsigned char) { return 0; });
  }
  ~CellParser() { csv_free(&parser_); }
  CellParser(const CellParser&) = delete;
  CellParser& operator=(const CellParser&) = delete;

  // False for a quote in the wrong place.
  bool Feed(std::string_view text, char ending) {
    return csv_parse(&parser_, text.data(), text.size(), EndCell, EndRow, this) == text.size() &&
           csv_parse(&parser_, &ending, 1, EndCell, EndRow, this) == 1;
  }

  Cells cells;
  bool is_whole = false;

 private:
  static void EndCell(void* text, std::size_t size, void* self) {
    static_cast<CellParser*>(self)->cells.emplace_back(size > 0 ? static_cast<const char*>(text) : "", size);
  }
  static void EndRow(int, void* self) { static_cast<CellParser*>(self)->is_whole = true; }

  csv_parser parser_{};
};

// For a line that does not follow CSV's rules for quotes. Most programs that write tabs never quote, so there the
// quotes are text. With other separators they are text unless they enclose whole cells.
Cells LooseCells(std::string_view line, char separator) {
  CellParser parser(separator, 0);
  if (separator != '\t' && parser.Feed(line, '\n') && parser.is_whole) return std::move(parser.cells);
  const std::vector<std::string_view> parts = Split(line, separator);
  return {parts.begin(), parts.end()};
}

struct TableLayout {
  char separator = ',';
  std::int64_t header_line = 1;
};

class TableRows {
 public:
  TableRows(const std::string& name, const RowVisitor& visit, TableLayout layout)
      : name_(name), visit_(visit), layout_(layout) {}

  bool Take(std::string_view text, char ending, std::int64_t line) {
    if (!row_) {
      if (text.empty() || line < layout_.header_line) return true;
      row_.emplace(layout_.separator, CSV_STRICT);
      row_line_ = line;
      row_bytes_ = 0;
    }
    row_bytes_ += text.size() + 1;
    if (row_bytes_ > kLongestRow) RefuseLongRow(row_line_, name_);
    const bool is_valid = row_->Feed(text, ending);
    if (!is_valid && line != row_line_) RefuseOpenQuote();
    if (is_valid && !row_->is_whole) return true;
    const Cells cells = is_valid ? std::move(row_->cells) : LooseCells(text, layout_.separator);
    row_.reset();
    return Emit(cells);
  }

  void Finish() const {
    if (row_) RefuseOpenQuote();
  }

 private:
  [[noreturn]] void RefuseOpenQuote() const {
    throw InputError(
        fmt::format("the row at line {} of {} opens a quote that never closes properly. Put quotes around that cell "
                    "and double those inside it.",
                    row_line_, name_));
  }

  bool Emit(const Cells& cells) {
    const auto filled = [](const std::string& cell) { return !Trim(cell).empty(); };
    if (std::ranges::none_of(cells, filled)) return true;
    if (header_.empty()) {
      for (const std::string& cell : cells) header_.push_back(Lower(Trim(cell)));
      return true;
    }
    if (cells.size() > header_.size() && std::any_of(cells.begin() + std::ssize(header_), cells.end(), filled)) {
      throw InputError(
          fmt::format("line {} of {} has more cells than the header has names. Give a table with a "
                      "header and quotes around its text, or one JSON object on each line.",
                      row_line_, name_));
    }
    Json row = Json::object();
    for (std::size_t i = 0; i < std::min(cells.size(), header_.size()); ++i) row.emplace(header_[i], cells[i]);
    return visit_(DumpJson(row, -1), row_line_);
  }

  const std::string& name_;
  const RowVisitor& visit_;
  const TableLayout layout_;
  Cells header_;
  std::optional<CellParser> row_;  // Between the lines of one row.
  std::int64_t row_line_ = 1;
  std::size_t row_bytes_ = 0;
};

bool IsComment(std::string_view line) { return line.starts_with('#') || line.starts_with("//"); }

// Whether the start of a file is JSON, perhaps after comments. Text may begin with a bracket too, as "[INST]" does.
bool BeginsAsJson(std::string_view start, bool may_be_text) {
  start = Trim(start);
  if (start.empty()) return true;
  while (IsComment(start)) start = Trim(start.substr(std::min(start.find('\n'), start.size())));
  if (!start.starts_with('{') && !start.starts_with('[')) return false;
  return !may_be_text || Trim(start.substr(1)).find_first_of("{}[]\"'") == 0;
}

// Nothing for a file that is no table.
std::optional<TableLayout> FindLayout(std::string_view start, bool named_as_table, const ColumnTest& is_known) {
  std::optional<TableLayout> first;
  std::optional<char> stated;
  bool looks_like_header = false;
  const std::string text = Replaced(Replaced(start, "\r\n", "\n"), "\r", "\n");
  for (std::int64_t number = 0; const std::string_view line : Split(text, '\n')) {
    if (++number > kMostTitleLines || (first && !named_as_table)) break;
    if (Trim(line).empty()) continue;
    // Excel may name the separator in a line of its own. Otherwise it is the one that the header uses most.
    if (line.starts_with("sep=") && line.size() == 5) {
      stated = line[4];
      continue;
    }
    const char commonest = std::ranges::max({',', ';', '\t'}, {}, [&](char c) { return std::ranges::count(line, c); });
    const TableLayout layout{stated.value_or(commonest), number};
    const Cells names = LooseCells(line, layout.separator);
    const bool is_sentence = !named_as_table && Contains(".?!", Trim(line).substr(Trim(line).size() - 1));
    if (!is_known || (!is_sentence && std::ranges::any_of(names, is_known))) return layout;
    if (first) continue;
    first = layout;
    looks_like_header = stated || (names.size() > 1 && !is_sentence && (commonest == '\t' || !Contains(line, " ")));
  }
  if (named_as_table || looks_like_header || !is_known) return first.value_or(TableLayout{});
  return std::nullopt;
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

void ReadRows(ByteSource& text, const std::string& name, const RowVisitor& visit, std::size_t chunk_bytes,
              const ColumnTest& is_known) {
  static const Pattern kJsonName(R"((?i)\.(nd)?jsonl?(\.\w+)?$)"), kTableName(R"((?i)\.[ct]sv(\.\w+)?$)");
  const std::string start = text.ReadUpTo(kLongestHeader);
  if (start.starts_with("PAR1") || start.starts_with("PK\3\4")) {
    throw InputError(fmt::format("{} is a {}. Save its rows as CSV or as JSON lines.", name,
                                 start[1] == 'A' ? "Parquet file" : "workbook or a zip archive"));
  }
  if (!BeginsAsJson(start, /*may_be_text=*/is_known != nullptr)) {
    if (const std::optional<TableLayout> layout = FindLayout(start, kTableName.FoundIn(name), is_known)) {
      TableRows table(name, visit, *layout);
      return FeedAll(LineCutter(name, table), start, text, chunk_bytes);
    }
    if (!kJsonName.FoundIn(name)) {
      TextRows lines{visit};
      return FeedAll(LineCutter(name, lines), start, text, chunk_bytes);
    }
  }
  FeedAll(JsonRows(name, visit), start, text, chunk_bytes);
}

void ReadRows(const std::string& path, const RowVisitor& visit, const ColumnTest& is_known) {
  SourceState state;
  const std::unique_ptr<ByteSource> text = Decode(OpenFile(path, state), state);
  try {
    ReadRows(*text, path, visit, kRowChunkBytes, is_known);
  } catch (const InputError&) {
    state.RefuseDamage(path);  // The likelier cause.
    throw;
  }
  state.RefuseDamage(path);
}

std::string DescribeBadRow(std::string_view json, std::int64_t line, const std::string& name) {
  if (ValidUtf8(json) != json) return fmt::format("line {} of {} is not UTF-8. Save the file as UTF-8.", line, name);
  if (IsComment(Trim(json)))
    return fmt::format("line {} of {} is a comment, which JSON does not allow. Remove it.", line, name);
  return fmt::format("line {} of {} is not valid JSON. {}", line, name,
                     json.starts_with("{'") ? "It looks like Python's own notation: write each row with json.dumps."
                                            : "Give a JSON array, or one JSON object on each line.");
}

}  // namespace stepscope::io
