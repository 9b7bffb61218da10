#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

// A report's content, independent of its output format. Every string is plain text, which the renderers escape.
namespace stepscope::render {

struct Heading {
  int level = 2;  // 1 is the title.
  std::string text;
};

struct Paragraph {
  std::string text;
};

// A command to copy. It is never wrapped or shortened.
struct Code {
  std::string text;
};

struct Facts {
  std::vector<std::pair<std::string, std::string>> rows;
};

struct NumberedList {
  struct Item {
    std::string title;
    std::vector<std::string> lines;
    std::vector<std::string> quoted;  // Another program's output, such as a traceback. It is never wrapped.
  };
  std::vector<Item> items;
};

struct Column {
  enum Kind {
    kWord,    // Never shortened.
    kNumber,  // Never shortened; aligned right.
    kName,    // A name from a trace or a server. It is shortened to fit, and is code in Markdown.
    kProse,   // Wrapped to fit.
  };
  std::string title;
  Kind kind = kWord;
};

struct Table {
  std::vector<Column> columns;
  std::vector<std::vector<std::string>> rows;
};

using Block = std::variant<Heading, Paragraph, Code, Facts, NumberedList, Table>;
using Document = std::vector<Block>;

struct TerminalStyle {
  std::size_t width = 0;  // 0 is no limit.
  bool colour = false;
};

// Breaks lines only at spaces, so that a long flag or path can still be copied. Returns at least one line.
std::vector<std::string> Wrap(std::string_view text, std::size_t width);

std::string ToText(const Document& document, TerminalStyle style);
std::string ToMarkdown(const Document& document);

}  // namespace stepscope::render
