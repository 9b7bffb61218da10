#include "base/secrets/rules.h"

#include <stdexcept>
#include <string>
#include <vector>

#include "base/core/resources.h"
#include "base/core/text.h"
#include "base/core/toml_reader.h"

namespace stepscope::secrets {
namespace {

RE2::Options NamedGroupsOnly() {
  RE2::Options options = CaselessByteOptions();
  options.set_never_capture(true);
  return options;
}

// RE2 takes a group's name only once, so each alternative of `before` becomes a quote of its own.
Rules ReadRules(const TableReader& top) {
  constexpr Pattern::Case kIgnored = Pattern::Case::kIgnored;
  top.AllowOnly({"fields", "harmless", "ends", "ordinary_names", "quote"});
  const auto any_of = [&](const char* key) { return "(?:" + Join(top.Texts(key), "|") + ")"; };
  Rules rules;
  rules.field_name = Pattern("^" + any_of("fields") + "$");
  rules.harmless = Pattern("^" + any_of("harmless"), kIgnored);
  rules.ends = Pattern(any_of("ends"));
  rules.ordinary_name = Pattern(any_of("ordinary_names"), kIgnored);
  rules.quotes.emplace_back(R"((?:\b|\\n))" + any_of("fields") +
                                R"((?:\\*['"] ?:| ?=) *(?P<value>\\*b?['"\[{(]|(?-i:[A-Z]\w*|array|tensor)\())",
                            "", true);
  for (const TableReader& quote : top.Tables("quote")) {
    quote.AllowOnly({"before", "after", "literal"});
    for (const std::string& before : quote.Texts("before"))
      rules.quotes.emplace_back(before, quote.Text("after"), quote.Flag("literal"));
  }
  std::vector<std::string> all;
  all.reserve(rules.quotes.size());
  for (const Quote& quote : rules.quotes) all.push_back(Replaced(quote.before.pattern(), "(?P<value>", "(?:"));
  rules.any_quote = Pattern(Join(all, "|"), kIgnored);
  return rules;
}

}  // namespace

RE2::Options CaselessByteOptions() {
  RE2::Options options(RE2::Latin1);
  options.set_case_sensitive(false);
  return options;
}

Quote::Quote(const std::string& before_pattern, const std::string& after_pattern, bool is_literal)
    : before(before_pattern, NamedGroupsOnly()), literal(is_literal) {
  if (!after_pattern.empty()) after.emplace(after_pattern, NamedGroupsOnly());
  if (!before.ok() || (after && !after->ok())) throw std::logic_error("bad pattern " + before_pattern);
}

const Rules& PrivacyRules() {
  // Never destroyed: a thread may still be filtering while the program exits.
  static const Rules* const rules = [] {
    const Rules* read = nullptr;
    TableReader::Parse({"privacy.toml", ResourceContent("privacy.toml")},
                       [&](const TableReader& top) { read = new Rules(ReadRules(top)); });
    return read;
  }();
  return *rules;
}

}  // namespace stepscope::secrets
