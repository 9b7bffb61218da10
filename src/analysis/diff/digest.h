#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "trace/timeline/timeline.h"

namespace stepscope::diff {

using model::Row;
using timeline::Stage;

// The part of one trace that a comparison needs. Events outside steps are left out.
struct Digest {
  struct Kernel {
    std::string name, label;
    catalog::Category category = catalog::Category::kOther;
  };
  // A kernel as it is launched by one module and operator in one role. Unknown fields are empty.
  struct Use {
    Row kernel = 0;
    std::string module, operation, shapes;
    llm::Role role = llm::Role::kNone;
  };
  struct UseTime {
    Row use = 0;
    std::uint32_t launches = 0;
    Nanos total = 0;  // Own time.
  };
  struct Step {
    engines::Load load;
    Nanos period = 0, span = 0, busy = 0;
    std::optional<Nanos> between;  // The idle time before the step. The first step has none.
    bool incomplete = false;       // The file lacks some of its kernels.
    std::size_t launches = 0;
    std::vector<UseTime> uses;  // In order of first launch.
  };

  std::vector<Kernel> kernels;
  std::vector<Use> uses;
  std::vector<Step> steps;     // Only steps with GPU events, or with operators for CPU inference.
  bool whole_as_step = false;  // No steps were found, so the whole recording counts as one.
  bool has_stacks = false;
  bool on_host = false;  // The model ran on the CPU.
};

Digest MakeDigest(const timeline::Timeline& timeline);

}  // namespace stepscope::diff
