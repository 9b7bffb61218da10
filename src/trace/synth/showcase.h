#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "trace/synth/options.h"

namespace stepscope::synth {

struct ShowcaseFlags {
  std::string engine = "sglang";
  int ranks = 0;  // 0 is two, or the one that FlashRec has.
  int layers = 12;
  int steps = 12;  // The first is a prefill.
  std::uint64_t seed = 1;
  double slower_percent = 0;  // Of every kernel but the collectives.
};

// The run that `stepscope sample` writes: one with something for each report to find.
struct Showcase {
  Options options;
  std::vector<std::string> planted;  // Each fault, in words.
};
Showcase MakeShowcase(const ShowcaseFlags& flags);

}  // namespace stepscope::synth
