#include "diagnosis/requests/table.h"

#include <algorithm>

#include "base/core/sha256.h"

namespace stepscope::requests {
namespace {

// The engine's times are placed by a moment that both sides saw, so the two clocks need not agree.
void PlaceEngineTiming(const EngineTiming& timing, Request& request) {
  const std::optional<Nanos> first_token = timing.answered ? timing.answered : timing.prefilled;
  request.preemptions = timing.preemptions.value_or(kNoCount);
  if (!first_token) return;
  if (request.first_token == kNoTime) {
    if (!timing.finished) return;
    request.first_token = std::clamp(request.end - (*timing.finished - *first_token), request.sent, request.end);
  }
  AddEngineTiming(timing, request.first_token - *first_token, request);
}

}  // namespace

std::string SafeId(std::string_view id) {
  constexpr std::size_t kLongestId = 64, kHashDigits = 16;
  const auto is_plain = [](char c) {
    return (c >= '0' && c <= '9') || (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '-' || c == '_' ||
           c == '.' || c == ':';
  };
  if (id.size() <= kLongestId && std::ranges::all_of(id, is_plain)) return std::string(id);
  return Sha256Hex(id).substr(0, kHashDigits);
}

void AddEngineTiming(const EngineTiming& timing, Nanos shift, Request& request) {
  const Nanos latest = request.first_token == kNoTime ? request.end : request.first_token;
  Nanos earliest = request.sent;
  const auto place = [&](const std::optional<Nanos>& time) {
    return time ? earliest = std::clamp(*time + shift, earliest, latest) : kNoTime;
  };
  request.received = place(timing.received);
  request.dispatched = place(timing.dispatched);
  request.queued = place(timing.queued);
  request.scheduled = place(timing.scheduled);
  request.prefilled = place(timing.prefilled);
  request.transfer = timing.transfer;
  request.preemptions = timing.preemptions.value_or(kNoCount);
}

Table TableOf(const std::vector<Record>& records, Nanos start_ns, bool streamed) {
  Table table{.start_ns = start_ns, .from_client = true};
  const bool has_server_ids = !std::ranges::all_of(records, &std::string::empty, &Record::server_id);
  // Some servers report cached tokens only when there are any.
  const bool has_cached = std::ranges::any_of(records, [](const Record& r) { return r.cached_tokens.has_value(); });
  table.requests.reserve(records.size());
  for (std::size_t number = 0; const Record& record : records) {
    ++number;
    if (!record.ok()) {
      ++table.totals.failed;
      continue;
    }
    const bool has_gaps = streamed && record.longest_gap > 0;
    Request& request =
        table.requests.emplace_back(Request{.id = std::to_string(number),
                                            .sent = record.start,
                                            .first_token = streamed ? record.start + record.ttft : kNoTime,
                                            .end = record.start + std::max(record.latency, record.ttft),
                                            .usual_gap = has_gaps ? record.usual_gap : kNoTime,
                                            .longest_gap = has_gaps ? record.longest_gap : kNoTime,
                                            .input_tokens = record.input_tokens.value_or(kNoCount),
                                            .cached_tokens = record.cached_tokens.value_or(has_cached ? 0 : kNoCount),
                                            .output_tokens = record.output_tokens.value_or(kNoCount),
                                            .reusable_tokens = record.reusable_tokens,
                                            .first_pause = static_cast<std::uint32_t>(table.pauses.size()),
                                            .pause_count = static_cast<std::uint32_t>(record.pauses.size())});
    for (const Pause& pause : record.pauses) table.pauses.push_back({record.start + pause.start, pause.length});
    PlaceEngineTiming(record.engine, request);
    if (has_server_ids) table.server_ids.push_back(record.server_id);
  }
  return table;
}

}  // namespace stepscope::requests
