#include "catalog/matcher.h"

#include <re2/re2.h>

#include <algorithm>
#include <mutex>
#include <optional>

namespace stepscope::catalog {

struct Pattern::State {
  const RE2& Compiled() {
    std::call_once(once, [this] {
      RE2::Options options(RE2::Latin1);
      options.set_case_sensitive(false);
      options.set_never_capture(true);
      options.set_log_errors(false);
      compiled.emplace(expression, options);
    });
    return *compiled;
  }

  std::string expression;
  std::once_flag once;
  std::optional<RE2> compiled;
};

Pattern::Pattern(std::string expression) : state_(std::make_shared<State>()) {
  state_->expression = std::move(expression);
}

bool Pattern::FoundIn(std::string_view text) const {
  return state_ && !text.empty() && RE2::PartialMatch({text.data(), text.size()}, state_->Compiled());
}

std::string Pattern::Error() const { return state_ ? state_->Compiled().error() : ""; }

bool Matcher::Matches(const Kernel& kernel) const {
  const KernelFacts& facts = kernel.facts;
  const auto holds = [](const Pattern& pattern, std::string_view text) {
    return pattern.empty() || pattern.FoundIn(text);
  };
  return (categories.none() || categories[static_cast<std::size_t>(kernel.category)]) && holds(name, kernel.identity) &&
         holds(inner_operator, facts.inner_operator) && holds(arguments, kernel.arguments) &&
         (holds(context, facts.outer_operator) || context.FoundIn(facts.inner_operator) ||
          context.FoundIn(facts.module) || context.FoundIn(facts.site)) &&
         !except.FoundIn(kernel.identity);
}

bool Role::Matches(const Kernel& kernel) const {
  return std::any_of(matchers.begin(), matchers.end(), [&](const Matcher& matcher) { return matcher.Matches(kernel); });
}

}  // namespace stepscope::catalog
