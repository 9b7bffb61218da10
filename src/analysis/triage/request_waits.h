// Links the requests of a profiled load to the steps that they waited for. The link rests on wall-clock times alone: a
// request waited for each step that ended while its client was waiting for a token.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/units.h"

namespace stepscope::latency {
struct ProfiledLoad;
}

namespace stepscope::triage {

struct RunAnalysis;

// The part of one wait that one trace shows.
struct RequestWait {
  enum class Kind : std::uint8_t {
    kFirstToken,
    kPause,  // A gap between two tokens that was much longer than usual.
    kReply,  // The whole request, if the time of its first token is not known.
  };

  std::size_t request = 0;  // An index into the load's table.
  std::string id;
  std::optional<int> input_tokens;
  Kind kind = Kind::kFirstToken;
  bool unfinished = false;         // The request was still waiting when the recording ended.
  Nanos start_ns = 0, length = 0;  // The start counts from the epoch.
  std::size_t trace = 0;           // An index into RunAnalysis::traces.
  std::size_t first_step = 0, last_step = 0;
  std::size_t main_step = 0;  // The step that took most of the wait.
  Nanos traced = 0;           // The part of the wait that lies in these steps' periods.
};
constexpr auto NamesOf(RequestWait::Kind) {
  using enum RequestWait::Kind;
  return std::to_array<Named<RequestWait::Kind>>({{kFirstToken, "first_token"}, {kPause, "pause"}, {kReply, "reply"}});
}

struct LinkedWaits {
  std::vector<RequestWait> waits;  // Each wait in which a traced step ended.
  std::string not_known;           // If there is none, this sentence says why.
};

// `traces` are the indices of the traces that were recorded with the load. Those of rank 0 are used, since that rank
// runs on the machine that serves the requests.
LinkedWaits LinkWaits(const RunAnalysis& run, const std::vector<std::size_t>& traces,
                      const latency::ProfiledLoad& load);

// Adds to the run the ten waits for a first token and the ten pauses that have most time in traced steps, or else a
// note that says why there are none.
void AddLongestWaits(const std::vector<std::size_t>& traces, const latency::ProfiledLoad& load, RunAnalysis& run);

}  // namespace stepscope::triage
