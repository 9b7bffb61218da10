#include "base/io/rows.h"

#include <csv.h>
#include <fmt/core.h>
#include <json-c/json_tokener.h>

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include "base/core/error.h"
#include "base/core/json.h"
#include "base/core/pattern.h"
#include "base/core/text.h"
#include "base/core/units.h"

namespace stepscope::io {
namespace {

constexpr std::size_t kMaxRowBytes = std::size_t{256} << 20;
constexpr std::size_t kMaxHeaderBytes = 1 << 16;
constexpr std::int64_t kMaxTitleLines = 20;
constexpr int kMaxRowDepth = 1024;

void CheckRowSize(std::size_t bytes, std::int64_t line, const std::string& name) {
  if (bytes <= kMaxRowBytes) return;
  throw InputError(
      fmt::format("the row at line {} of {} is larger than the limit of {}. Check that the row ends, or save "
                  "one JSON object on each line.",
                  line, name, FormatBytes(kMaxRowBytes)));
}

// Reads a sequence of JSON values, or the elements of a top-level array. json-c's incremental parser finds where each
// value ends. The visitor gets the original text, because json-c's tree cannot hold integers of over 64 bits.
//
// Validation is left to the visitor, because json-c's strict mode refuses valid JSON: such integers since version 0.17,
// and all non-ASCII text in 0.18.
class JsonRowReader {
 public:
  JsonRowReader(const std::string& name, const RowVisitor& visit) : name_(name), visit_(visit) {}

  // Returns false once the visitor wants no more rows.
  bool Feed(std::string_view bytes) {
    // Each slash starts a new piece, or else json-c would take a comment for the end of the row before it.
    while (!bytes.empty()) {
      const std::string_view piece = bytes.substr(0, bytes.find('/', 1));
      if (!FeedPiece(piece)) return false;
      bytes.remove_prefix(piece.size());
    }
    return true;
  }

  void Finish() {
    if (!Feed("\n")) return;  // This ends a last row that is a bare number.
    if (in_array_)
      throw InputError(fmt::format("{} ends inside its JSON array, so it is cut short. Save it again.", name_));
    if (!row_.empty()) throw InputError(DescribeBadRow(row_, line_, name_));
  }

 private:
  bool FeedPiece(std::string_view bytes) {
    while (!bytes.empty()) {
      if (row_.empty() && Contains(in_array_ ? "], \t\r\n" : "[, \t\r\n", bytes.substr(0, 1))) {
        in_array_ ^= bytes[0] == '[' || bytes[0] == ']';
        line_ += bytes[0] == '\n' ? 1 : 0;
        bytes.remove_prefix(1);
        continue;
      }
      json_object_put(json_tokener_parse_ex(tokener_.get(), bytes.data(), static_cast<int>(bytes.size())));
      const json_tokener_error status = json_tokener_get_error(tokener_.get());
      const std::size_t parsed = json_tokener_get_parse_end(tokener_.get());
      row_.append(bytes.substr(0, parsed));
      bytes.remove_prefix(parsed);
      CheckRowSize(row_.size(), line_, name_);
      if (status == json_tokener_continue) continue;
      // The unexpected character may show the cause, as that of a comment does.
      if (status != json_tokener_success)
        throw InputError(DescribeBadRow(row_ + ValidUtf8(bytes.substr(0, 1)), line_, name_));
      if (!visit_(RepairPythonJson(std::string(Trim(row_))), line_)) return false;
      line_ += std::ranges::count(row_, '\n');
      row_.clear();
    }
    return true;
  }

  const std::string& name_;
  const RowVisitor& visit_;
  std::unique_ptr<json_tokener, decltype(&json_tokener_free)> tokener_{json_tokener_new_ex(kMaxRowDepth),
                                                                       json_tokener_free};
  std::string row_;
  std::int64_t line_ = 1;  // The line on which `row_` begins.
  bool in_array_ = false;
};

// Splits the bytes at each CR or LF, and passes each line to `Reader::ReadLine(text, ending, line)`.
template <typename Reader>
class LineSplitter {
 public:
  LineSplitter(const std::string& name, Reader& reader) : name_(name), reader_(reader) {}

  bool Feed(std::string_view bytes) {
    for (;;) {
      const auto end = std::ranges::find_if(bytes, [](char c) { return c == '\n' || c == '\r'; });
      text_.append(bytes.begin(), end);
      CheckRowSize(text_.size(), line_, name_);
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
    const bool more = reader_.ReadLine(text_, ending, line_);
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

struct TextRowReader {
  const RowVisitor& visit;

  bool ReadLine(std::string_view text, char, std::int64_t line) const {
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

  // Returns false if a quote is in the wrong place.
  bool Feed(std::string_view text, char ending) {
    return csv_parse(&parser_, text.data(), text.size(), EndCell, EndRow, this) == text.size() &&
           csv_parse(&parser_, &ending, 1, EndCell, EndRow, this) == 1;
  }

  Cells cells;
  bool is_complete = false;

 private:
  static void EndCell(void* text, std::size_t size, void* self) {
    static_cast<CellParser*>(self)->cells.emplace_back(size > 0 ? static_cast<const char*>(text) : "", size);
  }
  static void EndRow(int, void* self) { static_cast<CellParser*>(self)->is_complete = true; }

  csv_parser parser_{};
};

// Splits a line that does not follow CSV's rules for quotes. Most programs that write tabs never quote, so with tabs
// every quote is part of the text. With other separators, quotes are part of the text unless they enclose whole cells.
Cells SplitLeniently(std::string_view line, char separator) {
  CellParser parser(separator, 0);
  if (separator != '\t' && parser.Feed(line, '\n') && parser.is_complete) return std::move(parser.cells);
  const std::vector<std::string_view> parts = Split(line, separator);
  return {parts.begin(), parts.end()};
}

struct TableLayout {
  char separator = ',';
  std::int64_t header_line = 1;
};

class TableRowReader {
 public:
  TableRowReader(const std::string& name, const RowVisitor& visit, TableLayout layout)
      : name_(name), visit_(visit), layout_(layout) {}

  bool ReadLine(std::string_view text, char ending, std::int64_t line) {
    if (!row_) {
      if (text.empty() || line < layout_.header_line) return true;
      row_.emplace(layout_.separator, CSV_STRICT);
      row_line_ = line;
      row_bytes_ = 0;
    }
    row_bytes_ += text.size() + 1;
    CheckRowSize(row_bytes_, row_line_, name_);
    const bool is_valid = row_->Feed(text, ending);
    if (!is_valid && line != row_line_) ThrowUnclosedQuote();
    if (is_valid && !row_->is_complete) return true;
    const Cells cells = is_valid ? std::move(row_->cells) : SplitLeniently(text, layout_.separator);
    row_.reset();
    return Emit(cells);
  }

  void Finish() const {
    if (row_) ThrowUnclosedQuote();
  }

 private:
  [[noreturn]] void ThrowUnclosedQuote() const {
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
  std::optional<CellParser> row_;  // Set while a quoted cell continues on the next line.
  std::int64_t row_line_ = 1;
  std::size_t row_bytes_ = 0;
};

// Whether the start of a file is JSON, perhaps after comments. Text may begin with a bracket too, as "[INST]" does.
bool BeginsAsJson(std::string_view start, bool may_be_text) {
  start = Trim(start);
  if (start.empty()) return true;
  while (start.starts_with('#') || start.starts_with("//"))
    start = Trim(start.substr(std::min(start.find('\n'), start.size())));
  if (!start.starts_with('{') && !start.starts_with('[')) return false;
  return !may_be_text || Trim(start.substr(1)).find_first_of("{}[]\"'") == 0;
}

// Finds the header and the separator in the start of a file, or returns nothing if the file is not a table. The header
// is the first line that names a known column. Failing that, it is the first line, provided that the file's name or
// that line's form suggests a table.
std::optional<TableLayout> FindLayout(std::string_view start, bool named_as_table, const ColumnTest& is_known) {
  std::optional<TableLayout> first;
  std::optional<char> stated;
  bool looks_like_header = false;
  const std::string text = Replaced(Replaced(start, "\r\n", "\n"), "\r", "\n");
  for (std::int64_t number = 0; const std::string_view line : Split(text, '\n')) {
    if (++number > kMaxTitleLines || (first && !named_as_table)) break;
    if (Trim(line).empty()) continue;
    // Excel may name the separator on a line of its own. Otherwise it is the one that the header uses most.
    if (line.starts_with("sep=") && line.size() == 5) {
      stated = line[4];
      continue;
    }
    const char most_common =
        std::ranges::max({',', ';', '\t'}, {}, [&](char c) { return std::ranges::count(line, c); });
    const TableLayout layout{stated.value_or(most_common), number};
    const Cells names = SplitLeniently(line, layout.separator);
    const bool is_sentence = !named_as_table && Contains(".?!", Trim(line).substr(Trim(line).size() - 1));
    if (!is_known || (!is_sentence && std::ranges::any_of(names, is_known))) return layout;
    if (first) continue;
    first = layout;
    looks_like_header = stated || (names.size() > 1 && !is_sentence && (most_common == '\t' || !Contains(line, " ")));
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
  const std::string start = text.ReadUpTo(kMaxHeaderBytes);
  if (start.starts_with("PAR1") || start.starts_with("PK\3\4")) {
    throw InputError(fmt::format("{} is a {}. Save its rows as CSV or as JSON lines.", name,
                                 start[1] == 'A' ? "Parquet file" : "workbook or a zip archive"));
  }
  if (start.find('\0') != std::string::npos)
    throw InputError(fmt::format("{} is binary, or UTF-16 without a byte-order mark. Save it as UTF-8 text.", name));
  if (!BeginsAsJson(start, /*may_be_text=*/is_known != nullptr)) {
    if (const std::optional<TableLayout> layout = FindLayout(start, kTableName.FoundIn(name), is_known)) {
      TableRowReader table(name, visit, *layout);
      return FeedAll(LineSplitter(name, table), start, text, chunk_bytes);
    }
    if (!kJsonName.FoundIn(name)) {
      TextRowReader lines{visit};
      return FeedAll(LineSplitter(name, lines), start, text, chunk_bytes);
    }
  }
  FeedAll(JsonRowReader(name, visit), start, text, chunk_bytes);
}

void ReadRows(const std::string& path, const RowVisitor& visit, const ColumnTest& is_known) {
  SourceState state;
  const std::unique_ptr<ByteSource> text = Decode(OpenFile(path, state), state);
  try {
    ReadRows(*text, path, visit, kRowChunkBytes, is_known);
  } catch (const InputError&) {
    state.ThrowIfDamaged(path);  // Damaged compression is the likelier cause, so it is reported first.
    throw;
  }
  state.ThrowIfDamaged(path);
}

std::string DescribeBadRow(std::string_view json, std::int64_t line, const std::string& name) {
  if (ValidUtf8(json) != json) return fmt::format("line {} of {} is not UTF-8. Save the file as UTF-8.", line, name);
  if (Trim(json).find_first_of("#/") == 0)
    return fmt::format("line {} of {} is a comment, which JSON does not allow. Remove it.", line, name);
  return fmt::format("line {} of {} is not valid JSON. {}", line, name,
                     json.starts_with("{'") ? "It looks like Python's own notation: write each row with json.dumps."
                                            : "Give a JSON array, or one JSON object on each line.");
}

}  // namespace stepscope::io
