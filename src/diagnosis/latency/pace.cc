#include "diagnosis/latency/pace.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "base/core/statistics.h"

namespace stepscope::latency {
namespace {

using requests::kNoTime, requests::Request;

// In a shorter reply, most gaps may be pauses.
bool ShowsOwnPace(const Request& request) {
  constexpr int kEnoughTokens = 9;
  return request.usual_gap != kNoTime && request.output_tokens >= kEnoughTokens;
}

}  // namespace

bool Pace::WasSlowThroughout(const Request& request) const {
  return ShowsOwnPace(request) && request.usual_gap > step + noticeable();
}

Nanos Pace::UsualGap(const Request& request) const {
  return ShowsOwnPace(request) && !WasSlowThroughout(request) ? std::max(request.usual_gap, step / 2) : step;
}

Pace MeasurePace(const requests::Table& table) {
  constexpr Nanos kAssumedStep = 20 * kMillisecond;
  std::vector<Nanos> measured, bounds;
  for (const Request& request : table.requests) {
    if (ShowsOwnPace(request)) {
      measured.push_back(request.usual_gap);
    } else if (request.output_tokens > 1) {
      const Nanos start = std::max({request.sent, request.scheduled, request.first_token});
      bounds.push_back((request.end - start) / (request.output_tokens - 1));
    }
  }
  // A mean over a reply includes its pauses, so the faster replies are nearest to the step.
  const bool is_measured = 4 * measured.size() > bounds.size();
  const Nanos step = is_measured      ? Median(std::move(measured))
                     : bounds.empty() ? kAssumedStep
                                      : Quantile(std::move(bounds), 0.25);
  return {std::max(step, kMillisecond)};
}

}  // namespace stepscope::latency
