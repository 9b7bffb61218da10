#pragma once

#include <optional>
#include <vector>

#include "diagnosis/deployment/server.h"
#include "diagnosis/findings/finding.h"
#include "diagnosis/rules/timeline.h"

namespace stepscope::servers {

// A part of a server's time during which the same limits held.
struct Phase {
  rules::Stretch stretch;
  std::vector<findings::Kind> limits;  // The main one comes first. A healthy phase has none.

  std::optional<findings::Kind> limit() const { return limits.empty() ? std::nullopt : std::optional(limits.front()); }
};

struct Phases {
  std::vector<Phase> phases;  // In order. Each begins where the previous one ends.
  double shortest = 0;        // A limit that holds for fewer seconds than this is not worth showing.
  rules::Events bursts;       // Queues of prompts that drained by themselves, which count as healthy.
};

// Cuts a timeline into phases, in two passes. The first gives each block a symptom, from the half minute around it, and
// joins the blocks with one symptom across short gaps. The second asks the rules about each such episode as a whole,
// since only its whole length tells a burst from an overload.
// With `profiled`, it leaves out the limits that a profiler or its load could have caused.
Phases FindPhases(const rules::Timeline& timeline, const deployment::Server& server, bool profiled);

// Returns the phases to show, with each very short one joined to the one before it.
std::vector<Phase> WithoutShortPhases(const Phases& found);

}  // namespace stepscope::servers
