#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <random>
#include <vector>

#include "base/net/stream_loop.h"
#include "serving/load/client.h"
#include "serving/load/request.h"

namespace stepscope::load {

struct Pace {
  int concurrency = 0;  // 0 is no limit.
  double rate = 0;      // Requests a second, with exponential gaps; 0 is all at once.
  std::uint32_t seed = 0;
};

// Sends a load from one event loop. The caller turns the loop, and may do anything between turns:
//
//   while (driver.Advance()) { ... }
//
// Destroying the driver abandons the requests that are open.
class Driver {
 public:
  Driver(const Client& client, PromptSource prompts, Pace pace);

  // Sends what is due and reads what has come, waiting 100 ms at most. False once every request has ended.
  bool Advance();

  // The server has taken at least this many steps since the start, or the last ResetSteps(). Streams share steps, so
  // this is the longest chain of events that must have followed one another.
  int steps() const { return steps_; }
  // What has already arrived belongs to earlier steps, so it is read first.
  void ResetSteps();

  int ended() const { return ended_; }
  // Enough have failed that going on is pointless.
  bool MostlyFails() const { return failed_ >= kFewestFailures && failed_ > ended_ - failed_; }
  // The latest request that failed, or null.
  const Record* last_failure() const { return last_failure_; }
  // From the first request to the end of the last.
  Nanos duration() const { return last_end_; }
  // In the order of sending. Call it once, after the last Advance(). Those that are still open are left out.
  std::vector<Record> TakeRecords();

 private:
  class Stream;
  static constexpr int kFewestFailures = 8;  // Fewer may be chance.

  Nanos Now() const;
  bool HasFreeSlot() const;
  void SendWhatIsDue();

  const Client& client_;
  PromptSource prompts_;
  std::optional<Prompt> next_;
  const Pace pace_;
  std::mt19937 arrivals_;
  std::optional<std::chrono::steady_clock::time_point> origin_;
  Nanos next_due_ = 0;
  Nanos next_check_ = 0;
  Nanos last_end_ = 0;
  int steps_ = 0;
  int resets_ = 0;
  int ended_ = 0;
  int failed_ = 0;
  std::deque<Record> records_;  // Open streams point into it.
  const Record* last_failure_ = nullptr;
  net::StreamLoop loop_;
};

// Each of the prompts once.
PromptSource EachOf(std::vector<Prompt> prompts);
Record SendOne(const Client& client, Prompt prompt);

}  // namespace stepscope::load
