#include "diagnosis/logs/request_lines.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <string_view>
#include <utility>

#include "base/core/text.h"
#include "diagnosis/requests/engine_table.h"

namespace stepscope::logs {
namespace {

using requests::kEarliestWallTime, requests::kNoCount, requests::kNoTime, requests::Request, requests::Table;

constexpr Nanos kLatestRequestTime = 4 * kEarliestWallTime;  // In the year 2096.

int TokensIn(const Figures& figures, Figure figure) {
  return figures.Has(figure) && figures[figure] <= INT32_MAX ? static_cast<int>(figures[figure]) : kNoCount;
}

// The line of a preempted request gives its last entry to the queue, and its forward time includes the later waits. So
// its parts add up to a time after the line itself. Only its first pass and its end can then be placed.
void CorrectIfPreempted(Nanos written, Nanos resolution, Request& request) {
  constexpr Nanos kZoneUnit = 900 * kSecond, kSlack = 100 * kMillisecond;
  const Nanos excess = ((request.end - written) % kZoneUnit + kZoneUnit) % kZoneUnit;
  if (excess <= resolution + kSlack || excess > kZoneUnit / 2) return;
  MoveRequest(resolution / 2 - excess, request);
  request.sent = request.scheduled;
  request.queued = kNoTime;
  request.preemptions = 1;
}

}  // namespace

void RequestLines::Add(const Record& record, Nanos written, Nanos resolution) {
  using enum Figure;
  const Figures& figures = *record.figures;
  const bool has_entry_time = figures[kEntryTime] > 0 && figures[kEntryTime] < Share(kLatestRequestTime, kSecond);
  if (record.id.empty() || Contains(record.id, "HEALTH_CHECK") || !has_entry_time) return;
  // It was aborted before its first pass.
  if (figures[kForwardMs] == 0) {
    ++table_.totals.failed;
    return;
  }

  Request request{.id = requests::SafeId(record.id),
                  .sent = Scaled(kSecond, figures[kEntryTime]),
                  .input_tokens = TokensIn(figures, kPromptTokens),
                  .cached_tokens = TokensIn(figures, kCachedTokens),
                  .output_tokens = TokensIn(figures, kDecoded)};
  request.queued = request.sent + Scaled(kMillisecond, figures[kPairingMs] + figures[kRoomMs] + figures[kReceivingMs]);
  request.scheduled = request.queued + Scaled(kMillisecond, figures[kQueueMs]);
  request.end = request.scheduled + Scaled(kMillisecond, figures[kForwardMs]);
  const bool is_wall_time = request.sent >= kEarliestWallTime;
  if (has_preempted_ && is_wall_time && written != 0) CorrectIfPreempted(written, resolution, request);
  if (!shift_)
    shift_ = is_wall_time || table_.empty() ? 0 : std::max<Nanos>(0, table_.requests.back().end - request.sent);
  MoveRequest(*shift_, request);
  if (request.end < kLatestRequestTime) table_.requests.push_back(std::move(request));
}

}  // namespace stepscope::logs
