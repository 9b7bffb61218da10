#include "serving/tune/loads.h"

#include <algorithm>
#include <array>
#include <map>

namespace stepscope::tune {
namespace {

constexpr std::array kConcurrencies = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512};
// A higher load must raise the score by this factor, because otherwise it only adds latency.
constexpr double kMinRatioForMoreLoad = 1.02;
// If half the load still gives this share of the score, the peak may lie between the two loads.
constexpr double kFlatPeakShare = 0.8;

}  // namespace

void SearchConcurrency(int start, int limit, const std::function<double(int concurrency)>& score) {
  const auto index_of = [](int concurrency) {
    const auto above = std::ranges::upper_bound(kConcurrencies, std::max(concurrency, 1));
    return static_cast<int>(above - kConcurrencies.begin()) - 1;
  };
  const int top = index_of(limit);
  std::map<int, double> scores;
  const auto at = [&](int index) {
    if (!scores.contains(index)) scores[index] = score(kConcurrencies[index]);
    return scores[index];
  };
  int best = std::min(index_of(start), top);
  const auto up = [&] { return std::min(top, best == 0 ? 1 : best + 2); };
  const auto down = [&] { return std::max(0, best - 2); };
  if (at(best) > 0) {
    while (at(up()) > kMinRatioForMoreLoad * at(best)) best = up();
  }
  while (best > 0 && (at(best) == 0 || at(down()) > at(best))) best = down();
  if (at(best) == 0) return;
  // Goodput falls steeply after its peak, so a poor score at twice the load does not rule out the step in between.
  if (at(std::min(top, best + 1)) <= at(best) && best > 0 && at(down()) > kFlatPeakShare * at(best)) at(best - 1);
}

int PromptsFor(bench::Point point) {
  constexpr int kMinPrompts = 24, kPromptsPerSlot = 6, kSecondsAtRate = 30, kWithoutLimit = 200;
  if (point.rate > 0) return static_cast<int>(std::clamp<double>(kSecondsAtRate * point.rate, kMinPrompts, 1e6));
  return point.concurrency > 0 ? std::max(kMinPrompts, kPromptsPerSlot * point.concurrency) : kWithoutLimit;
}

}  // namespace stepscope::tune
