// resources/privacy.toml, compiled. That file explains the fields.
#pragma once

#include <re2/re2.h>

#include <deque>
#include <optional>

#include "base/core/pattern.h"

namespace stepscope::secrets {

// Ignores case, and takes each byte for a character, since logs are not always valid UTF-8.
RE2::Options AnyBytes();

struct Quote {
  Quote(const std::string& leads_up, const std::string& follows, bool is_literal);

  RE2 before;  // Any group in it is where the text starts.
  std::optional<RE2> after;
  bool literal;
};

struct Rules {
  std::deque<Quote> quotes;
  Pattern any_quote;  // One quick search, which most lines fail.
  Pattern field_name, harmless, ends, ordinary_name;
};

const Rules& PrivacyRules();

}  // namespace stepscope::secrets
