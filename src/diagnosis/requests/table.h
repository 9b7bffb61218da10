// The one table of requests. `bench` fills it from its own records, and `triage` from results and from engines' files.
#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "diagnosis/requests/record.h"

namespace stepscope::requests {

// A table may have millions of rows, so these mark what is not known, in half the space of an optional.
inline constexpr Nanos kNoTime = std::numeric_limits<Nanos>::min();
inline constexpr int kNoCount = -1;

inline std::optional<Nanos> IfKnown(Nanos time) { return time == kNoTime ? std::nullopt : std::optional(time); }
inline std::optional<int> IfKnown(int count) { return count == kNoCount ? std::nullopt : std::optional(count); }

// One request that was served to its end. Its times count from Table::start_ns, and those that are known are in the
// order in which they are declared.
struct Request {
  std::string id;
  Nanos sent = 0;  // In an engine's records, this is the earliest time that the engine gives.
  // These are as in EngineTiming.
  Nanos received = kNoTime, dispatched = kNoTime, queued = kNoTime, scheduled = kNoTime, prefilled = kNoTime;
  Nanos first_token = kNoTime;
  Nanos end = 0;
  Nanos transfer = 0;
  // The median and the longest time between two chunks of the reply.
  Nanos usual_gap = kNoTime, longest_gap = kNoTime;
  int input_tokens = kNoCount, cached_tokens = kNoCount, output_tokens = kNoCount;
  int reusable_tokens = 0;  // The input tokens that an unlimited prefix cache is sure to have held.
  int preemptions = kNoCount;
  std::uint32_t first_pause = 0, pause_count = 0;  // Its part of Table::pauses.

  std::optional<Nanos> ttft() const {
    return first_token == kNoTime ? std::nullopt : std::optional(first_token - sent);
  }
  Nanos latency() const { return end - sent; }
};

// What is known about all of a table's requests together.
struct LoadTotals {
  // These come from the server's metrics, so they include other clients' requests.
  std::optional<double> served, preemptions, evicted_tokens, cached_share, mean_queue_seconds;
  bool backlog_grew = false;  // See Pacing.
  std::int64_t failed = 0;    // These requests have no row.
};

struct Table {
  static constexpr std::size_t kMaxRequests = 5'000'000;
  static constexpr Nanos kLongest = 400 * 86'400 * kSecond;  // No time is further than this from `start_ns`.

  Nanos start_ns = 0;        // Since the epoch, or 0 if that is not known.
  bool from_client = false;  // A client timed the requests. Otherwise the engine did, and no token times are known.
  std::vector<Request> requests;  // In the order of `sent`. Their ids are distinct.
  std::vector<Pause> pauses;
  std::vector<std::string> server_ids;  // If it is not empty, the server's own id for each of a client's requests.
  LoadTotals totals;

  bool empty() const { return requests.empty(); }
  // Returns a request's pauses in the order of their times.
  std::span<const Pause> PausesOf(const Request& request) const {
    return std::span(pauses).subspan(request.first_pause, request.pause_count);
  }
};

// Returns the id if it is short and has only letters, digits and "-_.:", and otherwise a hash of it. A client may
// choose any text as an id, and no text of a user's may reach a report.
std::string SafeId(std::string_view id);

// Sets the times that the engine gave, after adding `shift` to each. Those that would break the order are moved to fit
// between `sent` and `first_token`, or `end` if that is not known.
void AddEngineTiming(const EngineTiming& timing, Nanos shift, Request& request);

// Returns the table of the records that succeeded. A request's id is its number in the order of sending, from 1.
// `streamed` is false if each reply arrived whole.
Table TableOf(const std::vector<Record>& records, Nanos start_ns, bool streamed);

}  // namespace stepscope::requests
