#include "monitor/inject/cupti_clock.h"

namespace stepscope::inject {
namespace {

std::int64_t ReadClock(clockid_t id) {
  timespec now{};
  clock_gettime(id, &now);
  return std::int64_t{now.tv_sec} * 1'000'000'000 + now.tv_nsec;
}

}  // namespace

std::int64_t CuptiClock::Now() const { return ReadClock(id_); }

// Returns true unless CUPTI's time stamp disagrees with the clock. It tries twice, in case the clock is being set.
bool CuptiClock::Follows(clockid_t id) const {
  constexpr std::int64_t kSlackNs = 1'000'000'000;
  for (int attempt = 0; attempt < 2; ++attempt) {
    const std::int64_t before = ReadClock(id);
    std::uint64_t stamp = 0;
    if (call_.get_timestamp == nullptr || call_.get_timestamp(&stamp) != cupti::kSuccess) return true;
    const auto time = static_cast<std::int64_t>(stamp);
    if (time >= before - kSlackNs && time <= ReadClock(id) + kSlackNs) return true;
  }
  return false;
}

bool CuptiClock::Claim() {
  // CUPTI uses one of these two clocks by default, the second under WSL.
  for (const clockid_t id : {CLOCK_REALTIME, CLOCK_MONOTONIC_RAW}) {
    if (!Follows(id)) continue;
    id_ = id;
    return true;
  }
  // Setting a clock is the last resort, because from CUDA 12.6 Update 2 to 13.0 it can leave kernels without times.
  id_ = CLOCK_REALTIME;
  const auto nanoseconds = [] { return static_cast<std::uint64_t>(ReadClock(CLOCK_REALTIME)); };
  return call_.register_timestamp_callback != nullptr &&
         call_.register_timestamp_callback(nanoseconds) == cupti::kSuccess;
}

}  // namespace stepscope::inject
