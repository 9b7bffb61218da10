#include "diagnosis/requests/pauses.h"

#include <algorithm>
#include <functional>
#include <utility>

#include "base/core/statistics.h"

namespace stepscope::requests {

void KeepPauses(std::vector<Pause> gaps, Record& record) {
  // The median of so few gaps may itself be a pause, so the shortest stands for the usual one.
  constexpr std::size_t kFewGaps = 8;
  if (gaps.empty()) return;
  std::vector<Nanos> lengths(gaps.size());
  std::ranges::transform(gaps, lengths.begin(), &Pause::length);
  record.longest_gap = std::ranges::max(lengths);
  record.usual_gap = Quantile(std::move(lengths), gaps.size() < kFewGaps ? 0 : 0.5);
  // In a short reply, only the other requests show whether even the shortest gap was long.
  const Nanos notable = gaps.size() < kFewGaps ? 0 : 2 * record.usual_gap;
  std::erase_if(gaps, [&](const Pause& gap) { return gap.length <= notable + 2 * kMillisecond; });
  if (gaps.size() > kMaxPauses) {
    std::ranges::nth_element(gaps, gaps.begin() + kMaxPauses, std::greater(), &Pause::length);
    gaps.resize(kMaxPauses);
    std::ranges::sort(gaps, {}, &Pause::start);
  }
  record.pauses.assign(gaps.begin(), gaps.end());
}

}  // namespace stepscope::requests
