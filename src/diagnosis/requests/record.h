#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/core/units.h"
#include "diagnosis/requests/engine_timing.h"

namespace stepscope::requests {

// A time between two chunks of a reply that was much longer than usual.
struct Pause {
  Nanos start = 0, length = 0;

  Nanos end() const { return start + length; }
};

// The timing and outcome of one generation request. A count that the server did not report is empty.
struct Record {
  std::string error;  // Empty if the request succeeded.
  bool ended = false;
  int status = 0;   // The HTTP status, or 0 if the connection failed.
  Nanos start = 0;  // When it was sent, counted from the start of the load.
  Nanos ttft = 0;
  Nanos latency = 0;
  std::vector<Nanos> itls;  // One gap for each token after the first chunk.
  std::optional<int> input_tokens;
  std::optional<int> output_tokens;
  std::optional<int> cached_tokens;
  std::string text;           // The reply, if the client was asked to keep it.
  int first_tokens = 1;       // The number of tokens in the first chunk.
  Nanos longest_gap = 0;      // The longest time between two chunks with tokens.
  Nanos usual_gap = 0;        // The median of those times.
  std::vector<Pause> pauses;  // Their times count from `start`.
  EngineTiming engine;
  std::string server_id;
  int reusable_tokens = 0;  // The input tokens that an unlimited prefix cache is sure to have held.
  std::size_t prompt = 0;   // The index of its prompt in the workload.
  int turn = 0;
  // These two waits come before `start`, so no latency includes them.
  Nanos slot_wait = 0;        // The request was due, but the concurrency limit held it back.
  Nanos lateness = 0;         // It could have been sent, but the client was busy.
  bool is_our_fault = false;  // It failed because the client ran out of file descriptors.
  bool is_refused = false;    // No connection could be made.

  bool ok() const { return error.empty(); }
  Nanos due() const { return start - lateness - slot_wait; }
};

inline double Seconds(Nanos time) { return Share(time, kSecond); }
inline double Milliseconds(Nanos time) { return Share(time, kMillisecond); }

}  // namespace stepscope::requests
