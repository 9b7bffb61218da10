#include "serving/server/shell_words.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "base/core/json.h"
#include "base/core/pattern.h"
#include "base/core/text.h"

namespace stepscope::server {
namespace {

// Reports print control characters as escapes, which a shell would take literally between plain quotes.
std::string QuoteOnOneLine(std::string word) {
  if (Printable(word) != word && ParseJson(word).is_structured()) {
    std::ranges::replace_if(
        word, [](char c) { return c == '\n' || c == '\r' || c == '\t'; }, ' ');
  }
  if (Printable(word) == word) return ShellQuote(word);
  std::string quoted = "$'";
  for (const char c : word) {
    const auto byte = static_cast<unsigned char>(c);
    if (c == '\n') {
      quoted += "\\n";
    } else if (byte < ' ' || byte > '~' || c == '\'' || c == '\\') {
      quoted += fmt::format("\\{:03o}", byte);
    } else {
      quoted += c;
    }
  }
  return quoted + '\'';
}

}  // namespace

Words ShellWords(std::string_view script) {
  Words words;
  std::string word;
  char quote = 0;
  for (std::size_t i = 0; i <= script.size(); ++i) {
    const char c = i < script.size() ? script[i] : ' ';
    if (c == '\\' && quote != '\'' && i + 1 < script.size()) {
      if (script[++i] != '\n') word += script[i];
    } else if (quote == 0 ? c == '\'' || c == '"' : c == quote) {
      quote = quote == 0 ? c : '\0';
    } else if (quote != 0 || !Contains(" \t\n;&|()", {&c, 1})) {
      word += c;
    } else if (!word.empty()) {
      words.push_back(std::exchange(word, {}));
    }
  }
  return words;
}

std::string ShellLine(const Words& words) {
  const std::size_t assignments = CountAssignments(words);
  Words quoted;
  for (const std::string& word : words) {
    // A shell would take an assignment for a program if its name were quoted.
    const std::size_t bare = quoted.size() < assignments ? word.find('=') + 1 : 0;
    quoted.push_back(word.substr(0, bare) + QuoteOnOneLine(word.substr(bare)));
  }
  return Join(quoted, " ");
}

std::size_t CountAssignments(const Words& words) {
  static const Pattern kAssignment("^[A-Za-z_][A-Za-z0-9_]*=");
  const auto program = std::ranges::find_if(words, [](const std::string& word) { return !kAssignment.FoundIn(word); });
  return static_cast<std::size_t>(program - words.begin());
}

}  // namespace stepscope::server
