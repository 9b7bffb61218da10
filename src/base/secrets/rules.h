// The compiled form of resources/privacy.toml, which explains the fields.
#pragma once

#include <re2/re2.h>

#include <deque>
#include <optional>

#include "base/core/pattern.h"

namespace stepscope::secrets {

// Returns options that ignore case and treat each byte as a character, because logs are not always valid UTF-8.
RE2::Options CaselessByteOptions();

struct Quote {
  Quote(const std::string& before_pattern, const std::string& after_pattern, bool is_literal);

  RE2 before;  // If it has a group, the quoted text starts there.
  std::optional<RE2> after;
  bool literal;
};

struct Rules {
  std::deque<Quote> quotes;
  Pattern any_quote;  // One quick search that rules out most lines.
  Pattern field_name, harmless, ends, ordinary_name;
};

const Rules& PrivacyRules();

}  // namespace stepscope::secrets
