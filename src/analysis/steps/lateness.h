#pragma once

#include <array>
#include <string>
#include <vector>

#include "analysis/steps/idle.h"

// Finds where and why the host launches work late in a stage's typical steps. Times are per step, as in the budget.
namespace stepscope::steps {

// A gap lies either inside the forward pass, where a CUDA graph would remove it, or between two passes, where
// scheduling one step ahead would hide it.
enum class Zone : std::uint8_t { kForward, kBetween };
inline constexpr std::array kZones = {Zone::kForward, Zone::kBetween};

struct LateZone {
  timeline::Idle idle;
  Nanos slow_launches = 0;  // The part of `idle.launch` that work queued in advance would not have.
  Nanos stalls = 0;         // The part of the late time that is in gaps too long to be the cost of a launch.
  Nanos guards = 0;         // The part of the late time in which torch.compile checks its guards.
  Nanos input = 0;          // The part of the late time in which the thread waits for its input.
  IdleCauses causes;        // Here, `host` also covers the time after a synchronisation.
};

struct Lateness {
  timeline::Stage stage = timeline::Stage::kOther;
  std::array<LateZone, kZones.size()> zones;
  std::string input_wait;  // The frame in which the thread waits for its input.
  // Each of these four flags is set if it holds in most of the typical steps.
  bool follows_work = false;    // The engine had requests when the previous step ended.
  bool launches_ahead = false;  // The forward pass was launched before the previous step ended.
  bool awaits_results = false;  // The host was blocked until the previous step ended.
  bool compiled = false;        // The forward pass runs in a region of torch.compile.
  // The stage's only step is the recording's first, and a few long stalls make up most of its late time. Starting the
  // profiler or loading kernels on first use has that effect.
  bool may_be_warm_up = false;

  const LateZone& operator[](Zone zone) const { return zones[static_cast<std::size_t>(zone)]; }
};

// Returns one entry for each stage.
std::vector<Lateness> FindLateness(const timeline::Timeline& timeline);

}  // namespace stepscope::steps
