#pragma once

#include <optional>
#include <vector>

#include "diagnosis/requests/record.h"

namespace stepscope::requests {

// Whether a load kept to its request rate. Only the first turn of each conversation counts.
//
// A rate is missed in two ways. Requests may wait for a concurrency slot, which no latency shows. Or the server's
// backlog may grow: the requests are split into thirds in order of sending, and each third waits longer for its first
// token than the one before.
struct Pacing {
  double offered_rate = 0, sent_rate = 0;  // Requests per second, from the first request to the last.
  Nanos mean_slot_wait = 0, longest_slot_wait = 0;
  Nanos longest_lateness = 0;
  // The median time from being due to the first token, in the first and in the last third of the requests.
  Nanos early_wait = 0, late_wait = 0;
  bool slots_held_back = false;
  bool backlog_grew = false;

  bool missed() const { return slots_held_back || backlog_grew; }
};

// Returns nothing if all requests were due at once.
std::optional<Pacing> MeasurePacing(const std::vector<Record>& records);

}  // namespace stepscope::requests
