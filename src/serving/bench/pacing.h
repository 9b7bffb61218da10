#pragma once

#include <optional>
#include <vector>

#include "serving/load/request.h"

namespace stepscope::bench {

// How a load whose requests had times kept to them. Later turns of a conversation are left out.
struct Pacing {
  double offered_rate = 0, sent_rate = 0;  // Requests a second, from the first to the last.
  Nanos mean_slot_wait = 0, longest_slot_wait = 0;
  Nanos longest_lateness = 0;
  // The median from being due to the first token, in the first and the last third of the requests.
  Nanos early_wait = 0, late_wait = 0;
  bool slots_held_back = false;
  bool backlog_grew = false;

  bool missed() const { return slots_held_back || backlog_grew; }
};

// Nothing where all were due at once.
std::optional<Pacing> MeasurePacing(const std::vector<load::Record>& records);

}  // namespace stepscope::bench
