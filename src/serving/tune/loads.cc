#include "serving/tune/loads.h"

#include <algorithm>
#include <array>
#include <map>

namespace stepscope::tune {
namespace {

constexpr std::array kRungs = {1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512};
// More load for less than this only costs latency.
constexpr double kWorthMoreLoad = 1.02;
// Where half the load gives this share of the merit, the peak may lie between them.
constexpr double kFlatTop = 0.8;

}  // namespace

void ClimbConcurrency(int start, int most, const std::function<double(int concurrency)>& merit) {
  const auto rung_of = [](int concurrency) {
    return static_cast<int>(std::ranges::upper_bound(kRungs, std::max(concurrency, 1)) - kRungs.begin()) - 1;
  };
  const int top = rung_of(most);
  std::map<int, double> merits;
  const auto at = [&](int rung) {
    if (!merits.contains(rung)) merits[rung] = merit(kRungs[rung]);
    return merits[rung];
  };
  int best = std::min(rung_of(start), top);
  const auto up = [&] { return std::min(top, best == 0 ? 1 : best + 2); };
  const auto down = [&] { return std::max(0, best - 2); };
  if (at(best) > 0) {
    while (at(up()) > kWorthMoreLoad * at(best)) best = up();
  }
  while (best > 0 && (at(best) == 0 || at(down()) > at(best))) best = down();
  if (at(best) == 0) return;
  // Goodput falls steeply past its peak, so a poor figure above says nothing of the half step to it.
  if (at(std::min(top, best + 1)) <= at(best) && best > 0 && at(down()) > kFlatTop * at(best)) at(best - 1);
}

int PromptsFor(bench::Point point) {
  constexpr int kFewest = 24, kTurnsOfSlot = 6, kSecondsOfRate = 30, kWithoutLimit = 200;
  if (point.rate > 0) return static_cast<int>(std::clamp<double>(kSecondsOfRate * point.rate, kFewest, 1e6));
  return point.concurrency > 0 ? std::max(kFewest, kTurnsOfSlot * point.concurrency) : kWithoutLimit;
}

}  // namespace stepscope::tune
