#include "analysis/floors/parallel.h"

#include <fmt/core.h>

#include <map>

#include "base/core/error.h"
#include "base/core/numbers.h"
#include "base/core/text.h"

namespace stepscope::floors {

Parallel ParseParallel(const std::string& text) {
  constexpr int kLargest = 1024;  // The product of three sizes then fits an int.
  Parallel parallel;
  const std::map<std::string, int*> sizes = {
      {"tp", &parallel.tensor}, {"dp", &parallel.data}, {"ep", &parallel.expert}, {"pp", &parallel.pipeline}};
  const auto error = [&] {
    return InputError(fmt::format(
        "--parallel {} is not understood. Give any of tp, dp, ep and pp once, each from 1 to {}, as in tp=4,dp=2.",
        Printable(text), kLargest));
  };
  for (const std::string_view item : Split(text, ',')) {
    const std::vector<std::string_view> sides = Split(item, '=');
    if (sides.size() != 2) throw error();
    const auto size = sizes.find(Lower(Trim(sides[0])));
    const int value = ParseNumber<int>(Trim(sides[1])).value_or(0);
    if (size == sizes.end() || *size->second != 0 || value < 1 || value > kLargest) throw error();
    *size->second = value;
  }
  if (!parallel.is_given()) throw error();
  return parallel;
}

}  // namespace stepscope::floors
