#include "diagnosis/logs/rank_balance.h"

#include <fmt/core.h>

#include <algorithm>

#include "diagnosis/servers/notes.h"

namespace stepscope::logs {

void RankBalance::Add(const std::vector<RankLoad>& ranks, double seconds) {
  constexpr double kHasRoom = 0.7;
  most_ranks_ = std::max(most_ranks_, ranks.size());
  if (ranks.empty()) return;
  const RankLoad& worst = *std::ranges::max_element(ranks, {}, &RankLoad::waiting);
  if (worst.waiting > 0) queue_seconds_ += seconds;
  if (worst.waiting < std::max(2.0, 0.1 * worst.running)) return;
  const auto is_loaded = [&](const RankLoad& rank) {
    return rank.waiting > 0 || rank.running > kHasRoom * worst.running || rank.usage > kHasRoom;
  };
  const double all = static_cast<double>(most_ranks_);
  const double spare = all - static_cast<double>(std::ranges::count_if(ranks, is_loaded));
  if (spare >= all / 4) {
    spare_ranks_.Add(spare, seconds);
    uneven_seconds_ += seconds;
  }
}

void RankBalance::Write(SampleWriter& writer) const {
  if (spare_ranks_.known() && uneven_seconds_ >= queue_seconds_ / 2) {
    writer.Note(servers::kUnevenRanksNote,
                fmt::format("For most of the time in which requests waited, {:.0f} of the {} data-parallel ranks had "
                            "no queue, fewer requests and room in their KV caches.",
                            spare_ranks_.mean(), most_ranks_));
  }
}

}  // namespace stepscope::logs
