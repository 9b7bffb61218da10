#include <fmt/core.h>

#include <algorithm>

#include "base/core/text.h"
#include "base/render/document.h"

namespace stepscope::render {
namespace {

constexpr std::size_t kProseWidth = 120;
constexpr std::size_t kMaxCellWidth = 72;
constexpr std::size_t kMinCellWidth = 18;
constexpr std::size_t kColumnGap = 2;

std::string Padded(const std::string& text, std::size_t width, bool right) {
  const std::string fill(width - std::min(width, DisplayWidth(text)), ' ');
  return right ? fill + text : text + fill;
}

bool CanShrink(const Column& column) { return column.kind == Column::kName || column.kind == Column::kProse; }

// Returns column widths that fit within `limit`. Name and prose columns are narrowed first. If that is not enough, the
// last of them get a width of 0, which moves them to their own lines under each row.
std::vector<std::size_t> FitColumns(const Table& table, std::size_t limit) {
  const std::size_t count = table.columns.size();
  std::vector<std::size_t> widths(count);
  for (std::size_t i = 0; i < count; ++i) {
    widths[i] = std::max<std::size_t>(1, DisplayWidth(table.columns[i].title));
    for (const auto& row : table.rows) widths[i] = std::max(widths[i], DisplayWidth(Printable(row.at(i))));
    if (CanShrink(table.columns[i])) widths[i] = std::min(widths[i], kMaxCellWidth);
  }
  const auto total = [&](std::size_t cap) {
    std::size_t sum = 0;
    for (std::size_t i = 0; i < count; ++i) {
      if (widths[i] > 0) sum += (CanShrink(table.columns[i]) ? std::min(widths[i], cap) : widths[i]) + kColumnGap;
    }
    return sum - kColumnGap;
  };
  if (limit == 0) return widths;
  for (std::size_t i = count - 1; i > 0 && total(kMinCellWidth) > limit; --i) {
    if (CanShrink(table.columns[i])) widths[i] = 0;
  }
  std::size_t cap = kMaxCellWidth;
  while (cap > kMinCellWidth / 2 && total(cap) > limit) --cap;
  for (std::size_t i = 0; i < count; ++i) {
    if (CanShrink(table.columns[i])) widths[i] = std::min(widths[i], cap);
  }
  return widths;
}

class TextWriter {
 public:
  explicit TextWriter(TerminalStyle style) : style_(style) {}

  std::string operator()(const Heading& heading) const {
    const std::string text = WrapWithPrefix("", heading.text);
    if (heading.level > 2 || style_.colour) return Styled(heading.level > 2 ? "1" : "1;4", text);
    return text + std::string(std::min(DisplayWidth(text) - 1, ProseWidth()), heading.level == 1 ? '=' : '-') + '\n';
  }

  std::string operator()(const Paragraph& paragraph) const { return WrapWithPrefix("", paragraph.text); }

  std::string operator()(const Code& code) const { return "  " + Printable(code.text) + '\n'; }

  std::string operator()(const Facts& facts) const {
    std::size_t width = 0;
    for (const auto& row : facts.rows) width = std::max(width, DisplayWidth(Printable(row.first)));
    std::string out;
    for (const auto& [name, value] : facts.rows)
      out += WrapWithPrefix(Padded(Printable(name), width + 2, false), value);
    return out;
  }

  std::string operator()(const NumberedList& list) const {
    std::string out;
    int number = 0;
    for (const auto& item : list.items) {
      const std::string marker = fmt::format("{}. ", ++number);
      out += Styled("1", WrapWithPrefix(marker, item.title));
      for (const std::string& line : item.lines) out += WrapWithPrefix(std::string(marker.size(), ' '), line);
      for (const std::string& line : item.quoted) out += fmt::format("{:{}}| {}\n", "", marker.size(), Printable(line));
    }
    return out;
  }

  std::string operator()(const Table& table) const {
    if (table.columns.empty()) return {};
    const std::vector<std::size_t> widths = FitColumns(table, style_.width);
    std::vector<std::string> titles;
    titles.reserve(widths.size());
    for (const Column& column : table.columns) titles.push_back(column.title);
    std::string out = Styled("2", FormatRow(table.columns, widths, titles));
    for (const auto& row : table.rows) {
      out += FormatRow(table.columns, widths, row);
      for (std::size_t i = 0; i < widths.size(); ++i) {
        if (widths[i] > 0 || row[i].empty() || row[i] == "-") continue;
        const std::string prefix = "  " + Printable(titles[i]) + ": ";
        const bool name = table.columns[i].kind == Column::kName;
        out += Styled("2", WrapWithPrefix(prefix, name ? Shorten(Printable(row[i]), WidthAfter(prefix)) : row[i]));
      }
    }
    return out;
  }

 private:
  std::size_t ProseWidth() const { return style_.width == 0 ? kProseWidth : std::min(style_.width, kProseWidth); }

  std::size_t WidthAfter(const std::string& prefix) const {
    return std::max(ProseWidth(), DisplayWidth(prefix) + kMinCellWidth) - DisplayWidth(prefix);
  }

  std::string Styled(std::string_view code, const std::string& lines) const {
    return style_.colour ? fmt::format("\x1b[{}m{}\x1b[0m\n", code, lines.substr(0, lines.size() - 1)) : lines;
  }

  std::string WrapWithPrefix(std::string prefix, std::string_view text) const {
    std::string out;
    for (const std::string& line : Wrap(Printable(text), WidthAfter(prefix))) {
      out += prefix + line + '\n';
      prefix.assign(DisplayWidth(prefix), ' ');
    }
    return out;
  }

  static std::string FormatRow(const std::vector<Column>& columns, const std::vector<std::size_t>& widths,
                               const std::vector<std::string>& row) {
    std::vector<std::vector<std::string>> cells(columns.size());
    std::size_t height = 1;
    for (std::size_t i = 0; i < columns.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string text = Printable(row[i]);
      cells[i] = columns[i].kind == Column::kProse ? Wrap(text, widths[i]) : std::vector{text};
      height = std::max(height, cells[i].size());
    }
    std::string out;
    for (std::size_t line = 0; line < height; ++line) {
      for (std::size_t i = 0; i < columns.size(); ++i) {
        if (widths[i] == 0) continue;
        const std::string text = line < cells[i].size() ? Shorten(cells[i][line], widths[i]) : "";
        out += Padded(text, widths[i], columns[i].kind == Column::kNumber) + std::string(kColumnGap, ' ');
      }
      out.erase(out.find_last_not_of(' ') + 1);
      out += '\n';
    }
    return out;
  }

  TerminalStyle style_;
};

}  // namespace

std::vector<std::string> Wrap(std::string_view text, std::size_t width) {
  std::vector<std::string> lines(1);
  for (const std::string_view word : Split(text, ' ')) {
    if (!lines.back().empty() && DisplayWidth(lines.back()) + 1 + DisplayWidth(word) > width) lines.emplace_back();
    if (!lines.back().empty()) lines.back() += ' ';
    lines.back() += word;
  }
  return lines;
}

std::string ToText(const Document& document, TerminalStyle style) {
  std::string out;
  bool after_heading = true;
  for (const Block& block : document) {
    const bool heading = std::holds_alternative<Heading>(block);
    if (!out.empty() && (heading || !after_heading)) out += '\n';
    out += std::visit(TextWriter(style), block);
    after_heading = heading;
  }
  return out;
}

}  // namespace stepscope::render
