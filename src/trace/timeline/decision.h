#pragma once

#include <string>

namespace stepscope::timeline {

// One thing that was inferred or ruled out, and the rule that decided it. `explain --why` lists these.
struct Decision {
  std::string topic;    // One of "engine", "start_up", "steps", "stages", "layers", "role", "ranks" and "finding".
  std::string subject;  // The kernel or the kind of finding, or empty if it is about the whole trace.
  std::string outcome;  // A few words, such as "12 steps", "qkv" or "rejected".
  std::string reason;   // Whole sentences that give the rule and the figures that it saw.
};

}  // namespace stepscope::timeline
