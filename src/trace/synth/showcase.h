#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "trace/synth/options.h"

namespace stepscope::synth {

struct ShowcaseFlags {
  std::string engine = "sglang";
  int ranks = 0;  // 0 means two ranks, or one for FlashRec.
  int layers = 12;
  int steps = 12;  // The first is a prefill.
  std::uint64_t seed = 1;
  double slower_percent = 0;  // It applies to every kernel except the collectives.
};

// The run that `stepscope sample` writes, which has something for each report to find.
struct Showcase {
  Options options;
  std::vector<std::string> planted;  // Each fault, in words.
};
Showcase MakeShowcase(const ShowcaseFlags& flags);

}  // namespace stepscope::synth
