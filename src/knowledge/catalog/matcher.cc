#include "knowledge/catalog/matcher.h"

#include <algorithm>

namespace stepscope::catalog {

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

bool Tag::Matches(const Kernel& kernel) const {
  return std::any_of(matchers.begin(), matchers.end(), [&](const Matcher& matcher) { return matcher.Matches(kernel); });
}

}  // namespace stepscope::catalog
