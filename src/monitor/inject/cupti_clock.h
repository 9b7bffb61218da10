#pragma once

#include <atomic>
#include <cstdint>
#include <ctime>

#include "monitor/inject/cupti_abi.h"

namespace stepscope::inject {

// Tracks the clock that CUPTI stamps records with. torch.profiler replaces it with the processor's tick counter and
// never restores it, which would turn our nanoseconds into ticks. That change is also our only sign that it has
// started.
class CuptiClock {
 public:
  explicit CuptiClock(const cupti::Functions& call) : call_(call) {}

  // Makes sure that records are in nanoseconds, and returns false if it cannot. Call it before enabling any records.
  bool Claim();
  bool WasReplaced() const { return !Follows(id_); }
  std::int64_t Now() const;

 private:
  bool Follows(clockid_t id) const;

  const cupti::Functions& call_;
  std::atomic<clockid_t> id_ = CLOCK_REALTIME;
};

}  // namespace stepscope::inject
