#pragma once

#include <chrono>
#include <cstdint>
#include <deque>
#include <map>
#include <string>
#include <vector>

#include "base/net/stream_loop.h"
#include "serving/load/arrivals.h"
#include "serving/load/client.h"
#include "serving/load/request.h"
#include "serving/load/silence.h"

namespace stepscope::load {

// Sends a load from one event loop. The caller turns the loop, and may do anything between turns:
//
//   while (driver.Advance()) { ... }
//
// Destroying the driver abandons the requests that are open.
class Driver {
 public:
  Driver(const Client& client, PromptSource prompts, const Pace& pace);

  // Sends what is due and reads what has come, waiting 100 ms at most. False once every request has ended. Throws
  // ServerFrozen where the server seems to be frozen.
  bool Advance();
  // Counts the requests that are open as failed. After it, only the records and the totals may be read.
  void FailOpenRequests(const std::string& error);

  // The server has taken at least this many steps since the start, or the last ResetSteps(). Streams share steps, so
  // this is the longest chain of events that must have followed one another.
  int steps() const { return steps_; }
  // What has already arrived belongs to earlier steps, so it is read first. From here on the server may be
  // silent for any time, since a capture stops it while traces are written, and has timeouts of its own.
  void ResetSteps();

  int ended() const { return ended_; }
  std::size_t open_requests() const { return loop_.open_streams(); }
  // Of the latest requests to end, how many failed.
  int failures_in_a_row() const { return failures_in_a_row_; }
  // Requests for which no connection could be made.
  int refusals() const { return refusals_; }
  // Enough have failed that going on is pointless.
  bool MostlyFails() const { return failed_ >= kFewestFailures && failed_ > ended_ - failed_; }
  // The latest request that failed, or null.
  const Record* last_failure() const { return last_failure_; }
  // From the first request to the end of the last.
  Nanos duration() const { return last_end_; }
  // The most by which a turn of the loop outlasted its wait.
  Nanos longest_pause() const { return longest_pause_; }
  // In the order of sending. Call it once, after the last Advance(). Those that are still open are left out.
  std::vector<Record> TakeRecords();

 private:
  class Stream;
  static constexpr int kFewestFailures = 8;  // Fewer may be chance.

  struct NextTurn {
    Prompt prompt;
    std::size_t index = 0;
    int turn = 0;
  };

  Nanos Now() const;
  void TakeNext();
  bool HasUnusedSlot() const;
  // When a request that has a slot is next due.
  std::optional<Nanos> NextSending() const;
  // `possible` is when it could first have gone.
  void Send(Prompt prompt, Record record, Nanos possible);
  void SendWhatIsDue();

  const Client& client_;
  PromptSource prompts_;
  std::optional<Prompt> next_;
  const Pace pace_;
  Arrivals arrivals_;
  std::size_t taken_ = 0;
  std::deque<Nanos> slots_freed_;  // When each slot that has been used, and is free, became so.
  std::multimap<Nanos, NextTurn> next_turns_;
  std::optional<std::chrono::steady_clock::time_point> origin_;
  Nanos next_due_ = 0;
  Nanos next_check_ = 0;
  Nanos last_end_ = 0;
  Nanos longest_pause_ = 0;
  int steps_ = 0;
  int resets_ = 0;
  int ended_ = 0;
  int failed_ = 0;
  int failures_in_a_row_ = 0;
  int refusals_ = 0;
  SilenceWatch silence_;
  std::deque<Record> records_;  // Open streams point into it.
  const Record* last_failure_ = nullptr;
  net::StreamLoop loop_;
};

// Each of the prompts once.
PromptSource EachOf(std::vector<Prompt> prompts);
Record SendOne(const Client& client, Prompt prompt);

}  // namespace stepscope::load
