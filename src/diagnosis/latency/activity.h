#pragma once

#include <span>
#include <vector>

#include "diagnosis/deployment/server.h"
#include "diagnosis/latency/pace.h"
#include "diagnosis/latency/parts.h"
#include "diagnosis/latency/periods.h"
#include "diagnosis/requests/table.h"

namespace stepscope::latency {

// A time in which one request's prefill was the largest in progress, and large enough to be blamed.
struct Blocker {
  Period period;
  RequestIndex request = 0;
  bool is_long = false;  // It is a long prompt, by the standard of the finding about those.
};

// Returns the number of tokens that the request's prefill had to compute, which is at least 1.
inline int WorkOf(const requests::Request& request) {
  return std::max(1, request.input_tokens - std::max(0, request.cached_tokens));
}

// What a server was computing at each moment, as far as its requests show. The table must outlive this object.
class Activity {
 public:
  Activity(const requests::Table& table, const deployment::Server& server);

  const requests::Table& table() const { return table_; }
  const Pace& pace() const { return pace_; }
  // If this is false, a prefill may have run on another rank or replica than a request that it overlaps.
  bool has_one_scheduler() const { return has_one_scheduler_; }

  // Returns the time of the request's prefill. Without the engine's timing, it is inferred from the tokens of all
  // requests. If its end is not known, it is empty.
  Period PrefillOf(RequestIndex index) const { return prefill_of_[index]; }
  bool IsLongPrompt(RequestIndex index) const { return is_long_[index]; }

  const Periods& prefills() const { return prefills_; }
  const Periods& long_prefills() const { return long_prefills_; }
  // These are the times in which some request got tokens at its usual pace. Only a client's records show them.
  const Periods& decoding() const { return decoding_; }
  // Returns those that overlap the period, in the order of their times.
  std::span<const Blocker> BlockersIn(Period period) const;

  // Returns whether the request spent this pause preempted.
  bool WasPreemptedIn(const requests::Request& request, const requests::Pause& pause) const;

 private:
  void FindDecoding();
  void FindPrefills(bool runs_prefills);
  // Fills `blockers_` with the largest prefill of every moment, and returns each request's share of those times.
  std::vector<Nanos> FindLargestPrefills();
  void KeepBlockers(const std::vector<Nanos>& own_times, const deployment::Limits& limits);

  const requests::Table& table_;
  Pace pace_;
  bool has_one_scheduler_;
  std::vector<Period> prefill_of_;
  std::vector<bool> is_long_;
  Periods prefills_, long_prefills_, decoding_;
  std::vector<Blocker> blockers_;
};

}  // namespace stepscope::latency
