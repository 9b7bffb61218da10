#include "diagnosis/logs/request_lines.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <string_view>
#include <utility>
#include <vector>

#include "base/core/text.h"

namespace stepscope::logs {
namespace {

using requests::kNoCount, requests::kNoTime, requests::Request, requests::Table;

// A time before the year 2001 is from a clock that counts from the machine's start. The last is in the year 2096.
constexpr Nanos kEarliestWallTime = 1'000'000'000 * kSecond, kLatestRequestTime = 4 * kEarliestWallTime;

int TokensIn(const Figures& figures, Figure figure) {
  return figures.Has(figure) && figures[figure] <= INT32_MAX ? static_cast<int>(figures[figure]) : kNoCount;
}

void MoveRequest(Nanos shift, Request& request) {
  for (Nanos* time : {&request.sent, &request.queued, &request.scheduled, &request.end}) {
    if (*time != kNoTime) *time += shift;
  }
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

// Each stage of a pipeline logs the same request, and a client may use one id for several.
void SettleRepeatedIds(std::vector<Request>& rows) {
  std::vector<std::pair<std::size_t, std::uint32_t>> by_hash(rows.size());
  for (std::uint32_t i = 0; i < rows.size(); ++i) by_hash[i] = {std::hash<std::string>()(rows[i].id), i};
  std::ranges::sort(by_hash);
  for (std::size_t first = 0, end = 0; first < by_hash.size(); first = end) {
    const Request* kept = &rows[by_hash[first].second];
    int uses = 1;
    for (end = first + 1; end < by_hash.size() && by_hash[end].first == by_hash[first].first; ++end) {
      Request& row = rows[by_hash[end].second];
      if (row.sent < kept->end && row.input_tokens == kept->input_tokens && row.output_tokens == kept->output_tokens) {
        row.id.clear();
      } else {
        row.id += fmt::format("#{}", ++uses);
        kept = &row;
      }
    }
  }
  std::erase_if(rows, [](const Request& row) { return row.id.empty(); });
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

void FinishRequests(Table& table) {
  std::vector<Request>& rows = table.requests;
  if (rows.empty()) return;
  std::ranges::sort(rows, {}, [](const Request& row) { return std::pair(row.sent, row.end); });
  // A damaged line can have any time.
  const Nanos middle = rows[rows.size() / 2].sent;
  std::erase_if(rows, [middle](const Request& row) {
    return row.sent < middle - Table::kLongest / 2 || row.end > middle + Table::kLongest / 2;
  });
  SettleRepeatedIds(rows);
  if (rows.empty()) return;
  const Nanos start = rows.front().sent;
  for (Request& row : rows) MoveRequest(-start, row);
  table.start_ns = start >= kEarliestWallTime ? start : 0;
}

}  // namespace stepscope::logs
