#include "diagnosis/requests/engine_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

namespace stepscope::requests {
namespace {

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

void MoveRequest(Nanos shift, Request& request) {
  for (Nanos* time : {&request.sent, &request.received, &request.dispatched, &request.queued, &request.scheduled,
                      &request.prefilled, &request.first_token, &request.end}) {
    if (*time != kNoTime) *time += shift;
  }
}

void FinishEngineTable(Table& table) {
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

}  // namespace stepscope::requests
