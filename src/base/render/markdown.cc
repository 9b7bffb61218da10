#include <fmt/core.h>

#include <cctype>

#include "base/core/text.h"
#include "base/render/document.h"

namespace stepscope::render {
namespace {

bool IsWordCharacter(std::string_view text, std::size_t at) {
  return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
}

std::string Escaped(std::string_view raw) {
  const std::string text = Printable(raw);
  std::string out;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    const bool inside_word = i > 0 && IsWordCharacter(text, i - 1) && IsWordCharacter(text, i + 1);
    const bool opens_block = i == 0 && text.size() > 1 && (c == '#' || c == '-' || c == '+' || c == '=');
    if (c == '<') {
      out += "&lt;";
      continue;
    }
    if (Contains("\\`*[]>|&~$", {&c, 1}) || (c == '_' && !inside_word) || opens_block) out += '\\';
    out += c;
  }
  return out;
}

std::string CodeCell(std::string_view raw) {
  const std::string text = Printable(raw);
  if (text.starts_with("  ")) return Escaped(Trim(raw));  // An indented cell is our own label, and not a name.
  // A code span cannot safely hold these characters inside a table.
  if (text.empty() || text == "-" || text.find_first_of("`|\\") != text.npos) return Escaped(raw);
  return "`" + text + "`";
}

// The fence is longer than any run of backticks in the lines, so that none of them can close it.
std::string FencedLines(const std::vector<std::string>& lines, std::size_t indent) {
  if (lines.empty()) return "";
  const std::string margin(indent, ' ');
  std::string body, fence = "```";
  for (const std::string& line : lines) body += margin + Printable(line) + '\n';
  while (Contains(body, fence)) fence += '`';
  return fmt::format("{0}{1}text\n{2}{0}{1}\n", margin, fence, body);
}

struct MarkdownWriter {
  std::string operator()(const Heading& heading) const {
    return fmt::format("{} {}\n", std::string(heading.level, '#'), Escaped(heading.text));
  }

  std::string operator()(const Paragraph& paragraph) const { return Escaped(paragraph.text) + '\n'; }

  // The code is one line, so it could close the block only by beginning with the fence.
  std::string operator()(const Code& code) const {
    const std::string text = Printable(code.text);
    return fmt::format("```sh\n{}{}\n```\n", Trim(text).starts_with("```") ? "$ " : "", text);
  }

  std::string operator()(const Facts& facts) const {
    std::string out;
    for (const auto& [name, value] : facts.rows) out += fmt::format("- {}: {}\n", Escaped(name), Escaped(value));
    return out;
  }

  std::string operator()(const NumberedList& list) const {
    std::string out;
    int number = 0;
    for (const auto& item : list.items) {
      const std::string marker = fmt::format("{}. ", ++number);
      out += fmt::format("{}**{}**\n", marker, Escaped(item.title));
      for (const std::string& line : item.lines) out += fmt::format("{:{}}- {}\n", "", marker.size(), Escaped(line));
      out += FencedLines(item.quoted, marker.size());
    }
    return out;
  }

  std::string operator()(const Table& table) const {
    std::string out = "|";
    std::string rule = "\n|";
    for (const Column& column : table.columns) {
      out += Escaped(column.title) + '|';
      rule += column.kind == Column::kNumber ? "--:|" : "---|";
    }
    out += rule + '\n';
    for (const auto& row : table.rows) {
      out += '|';
      for (std::size_t i = 0; i < row.size(); ++i) {
        out += (table.columns.at(i).kind == Column::kName ? CodeCell(row[i]) : Escaped(row[i])) + '|';
      }
      out += '\n';
    }
    return out;
  }
};

}  // namespace

std::string ToMarkdown(const Document& document) {
  std::string out;
  for (const Block& block : document) {
    if (!out.empty()) out += '\n';
    out += std::visit(MarkdownWriter{}, block);
  }
  return out;
}

}  // namespace stepscope::render
