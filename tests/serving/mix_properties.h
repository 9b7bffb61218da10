// What must hold for any value of --mix. The property test and the fuzzer share it.
#pragma once

#include <cmath>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/error.h"
#include "serving/workload/mix.h"

namespace stepscope::test {

// Returns the property that the text breaks, or an empty string. A text that is refused breaks none.
inline std::string BrokenMixProperty(std::string_view text) {
  workload::Mix mix;
  try {
    mix = workload::ParseMix(text);
  } catch (const InputError&) {
    return "";
  }
  for (const int prompts : {1, 7, 100, 999'999}) {
    const std::vector<int> counts = workload::CountPrompts(mix, prompts);
    int total = 0;
    for (std::size_t i = 0; i < mix.size(); ++i) {
      if (!(mix[i].share > 0) || mix[i].input < 1 || mix[i].output < 1) return "a part is empty";
      if (std::abs(counts[i] - mix[i].share * prompts) >= 1) return "a count is not its share";
      total += counts[i];
    }
    if (total != prompts) return "the counts do not add up";
  }
  return "";
}

}  // namespace stepscope::test
