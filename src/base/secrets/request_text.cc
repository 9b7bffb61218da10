#include "base/secrets/request_text.h"

#include <algorithm>
#include <array>
#include <cctype>
#include <tuple>
#include <vector>

#include "base/core/text.h"
#include "base/secrets/rules.h"

namespace stepscope::secrets {
namespace {

struct QuoteMatch {
  const Quote* quote = nullptr;
  std::size_t prefix = 0;  // Where the words that announce the text start.
  std::size_t value = 0;   // Where the text starts.
};

std::optional<QuoteMatch> FindQuote(const Quote& quote, std::string_view line, std::size_t from) {
  std::array<re2::StringPiece, 2> groups;
  if (from > line.size() || !quote.before.Match({line.data(), line.size()}, from, line.size(), RE2::UNANCHORED,
                                                groups.data(), 1 + quote.before.NumberOfCapturingGroups()))
    return std::nullopt;
  const std::size_t prefix = groups[0].data() - line.data();
  const std::size_t value = groups[1].empty() ? prefix + groups[0].size() : groups[1].data() - line.data();
  return QuoteMatch{&quote, prefix, value};
}

// Yields a line's quotes from left to right. Each rule's next match is remembered, which keeps long lines linear.
class QuoteFinder {
 public:
  explicit QuoteFinder(std::string_view line) : line_(line) {
    if (!MayQuoteRequest(line)) return;
    for (const Quote& quote : PrivacyRules().quotes) next_.push_back(FindQuote(quote, line, 0));
  }

  // Returns the first quote whose text starts at `from` or later. If two start together, the one that assumes less
  // wins.
  std::optional<QuoteMatch> Next(std::size_t from) {
    std::optional<QuoteMatch> first;
    for (std::optional<QuoteMatch>& found : next_) {
      if (found && found->value < from) found = FindQuote(*found->quote, line_, from);
      if (found &&
          (!first || std::tie(found->value, found->quote->literal) < std::tie(first->value, first->quote->literal)))
        first = found;
    }
    return first;
  }

 private:
  std::string_view line_;
  std::vector<std::optional<QuoteMatch>> next_;
};

bool IsAnotherFieldOrTheEnd(std::string_view rest) {
  static const Pattern kFollows(R"(^[)\]}]*(?:[.,]?\s*$|[,;] ?\\*['"]?\w[\w .]*\\*['"]?[:=]| \w+=))");
  return rest.empty() || kFollows.FoundIn(rest);
}

// A traceback's source lines have names such as `prompt` and brackets that do not close, but no request's text.
bool LooksLikeSourceCode(std::string_view line) {
  static const Pattern kCode(R"(^(?: *\|)? {4,}[^\s'"{\[])");
  return kCode.FoundIn(line);
}

}  // namespace

bool MayQuoteRequest(std::string_view line) { return PrivacyRules().any_quote.FoundIn(line); }

bool IsRequestField(std::string_view name) { return PrivacyRules().field_name.FoundIn(name); }

std::optional<std::size_t> RequestTextFilter::Value::Scan(std::string_view line, std::size_t from) {
  std::size_t backslashes = 0;
  for (std::size_t at = from; at < line.size(); ++at) {
    const char c = line[at];
    if (delimiter != 0) {
      // Each level of nesting doubles the backslashes.
      if (c == delimiter && backslashes % (2 * escapes + 2) == escapes) {
        delimiter = 0;
        if (depth == 0) return at + 1;
      }
    } else if (c == '"' || c == '\'') {
      delimiter = c;
      escapes = backslashes;
    } else if (c == '(' || c == '[' || c == '{') {
      ++depth;
    } else if ((c == ')' || c == ']' || c == '}') && --depth <= 0) {
      return at + 1;
    }
    backslashes = c == '\\' ? backslashes + 1 : 0;
  }
  return std::nullopt;
}

std::optional<std::size_t> RequestTextFilter::Value::End(std::string_view line, std::size_t from) {
  if (re2::StringPiece words;
      quote != nullptr && quote->after &&
      quote->after->Match({line.data(), line.size()}, from, line.size(), RE2::UNANCHORED, &words, 1))
    return words.data() - line.data();
  const std::optional<std::size_t> end = is_notation ? Scan(line, from) : std::nullopt;
  if (!end) return std::nullopt;
  const std::string_view rest = line.substr(*end);
  if (IsAnotherFieldOrTheEnd(rest)) return end;
  // Text that was put between quotes without escaping seems to end at its first apostrophe.
  const char last = line[*end - 1];
  const bool may_go_on = (last == '"' || last == '\'') && !Contains(")]}", rest.substr(0, 1)) &&
                         (std::isalnum(static_cast<unsigned char>(rest[0])) != 0 || rest.find(last) != rest.npos);
  if (quote->literal && !may_go_on) return end;
  is_notation = false;
  return std::nullopt;
}

bool RequestTextFilter::awaits_closing_words() const {
  return value_ && value_->is_notation && value_->quote->after && value_->depth == 0;
}

std::optional<std::string> RequestTextFilter::Line(std::string_view line) {
  static const Pattern kOpensNotation(R"(^\\*b?['"\[{(])");
  const Rules& rules = PrivacyRules();
  if (value_ && !awaits_closing_words() && rules.ends.FoundIn(line)) value_.reset();
  std::string kept;
  std::size_t copied = 0;
  if (value_) {
    const std::optional<std::size_t> end = value_->End(line, 0);
    if (end) value_.reset();
    if (!end || *end == line.size()) return std::nullopt;
    kept = kLeftOut;
    copied = *end;
  }
  QuoteFinder finder(line);
  std::size_t from = copied;
  while (const std::optional<QuoteMatch> found = finder.Next(from)) {
    const std::string_view text = line.substr(found->value);
    from = found->value + 1;
    if (rules.harmless.FoundIn(text)) continue;
    Value value{.quote = found->quote, .is_notation = found->quote->literal || kOpensNotation.FoundIn(text)};
    const std::optional<std::size_t> end = value.End(line, found->value);
    const bool is_code = !end && LooksLikeSourceCode(line);
    if (is_code && (found->quote->literal || found->prefix != line.find_first_not_of(" |"))) continue;
    kept.append(line.substr(copied, found->value - copied)).append(kLeftOut);
    if (!end) {
      if (!is_code) value_ = value;
      return kept;
    }
    copied = *end;
    from = std::max(from, copied);
  }
  return kept.append(line.substr(copied));
}

}  // namespace stepscope::secrets
