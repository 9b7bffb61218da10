#pragma once

#include <array>
#include <string>
#include <vector>

#include "analysis/steps/idle.h"

// Where and why the host is late in a stage's typical steps. Times are for one step, on the budget's scale.
namespace stepscope::steps {

// A graph removes the gaps of the first; working a step ahead hides those of the second.
enum class Zone : std::uint8_t { kForward, kBetween };
inline constexpr std::array kZones = {Zone::kForward, Zone::kBetween};

struct LateZone {
  timeline::Idle idle;
  Nanos slow_launches = 0;  // The part of `idle.launch` that work queued in advance would not have.
  Nanos stalls = 0;         // The part of the late time that is in gaps too long to be the cost of a launch.
  Nanos guards = 0;         // The part in which torch.compile checks its guards.
  Nanos input = 0;          // The part in which the thread waits for its input.
  IdleCauses causes;        // `host` covers the time behind a synchronisation too.
};

struct Lateness {
  timeline::Stage stage = timeline::Stage::kOther;
  std::array<LateZone, kZones.size()> zones;
  std::string input_wait;  // The name of that wait.
  // Each holds in most of the typical steps.
  bool follows_work = false;    // The engine had requests when the step before ended.
  bool launches_ahead = false;  // The forward pass was launched by then.
  bool awaits_results = false;  // The host was blocked until then.
  bool compiled = false;        // The forward pass runs in a region of torch.compile.
  // Its only step is the recording's first, and a few long stalls make most of its late time. The profiler's start and
  // kernels that are loaded on first use do that.
  bool may_be_warm_up = false;

  const LateZone& operator[](Zone zone) const { return zones[static_cast<std::size_t>(zone)]; }
};

// One for each stage.
std::vector<Lateness> FindLateness(const timeline::Timeline& timeline);

}  // namespace stepscope::steps
