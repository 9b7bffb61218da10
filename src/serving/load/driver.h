#pragma once

#include <chrono>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/net/stream_loop.h"
#include "serving/load/arrivals.h"
#include "serving/load/client.h"
#include "serving/load/freeze_detector.h"
#include "serving/load/request.h"

namespace stepscope::load {

// Sends a load from one event loop. The caller runs the loop, and may do other work between iterations:
//
//   while (driver.Advance()) { ... }
//
// Destroying the driver abandons the open requests.
class Driver {
 public:
  Driver(const Client& client, PromptSource prompts, const Pace& pace);

  // Sends the requests that are due and reads the replies, waiting at most 100 ms. Returns false once every request has
  // ended. Throws ServerFrozen if the server seems frozen.
  bool Advance();
  // Counts the open requests as failed. Afterwards, only the records and the totals may be read.
  void FailOpenRequests(const std::string& error);
  // Ends the open requests as far as they got, and returns their indices in TakeRecords(), in order. Afterwards, only
  // the records may be read.
  std::vector<std::size_t> CutOffOpenRequests();

  // Returns a lower bound on the server's steps since the start or the last ResetSteps(). Concurrent streams share
  // steps, so this is the longest chain of tokens that must have followed one another.
  int steps() const { return steps_; }
  // Restarts the count of steps, after reading the tokens that have already arrived. It also turns off the check for a
  // frozen server, because a capture pauses the server while traces are written and has its own timeouts.
  void ResetSteps();
  // Returns when the last ResetSteps() had read what was waiting, counted from start_ns(), or 0.
  Nanos last_reset() const { return last_reset_; }

  int ended() const { return ended_; }
  std::size_t open_requests() const { return loop_.open_streams(); }
  // Returns the number of failures since the last success.
  int failures_in_a_row() const { return failures_in_a_row_; }
  // Returns the number of requests for which no connection could be made.
  int refusals() const { return refusals_; }
  // Returns whether so many requests have failed that continuing is pointless.
  bool MostlyFails() const { return failed_ >= kMinFailures && failed_ > ended_ - failed_; }
  // Returns the latest failed request, or null.
  const Record* last_failure() const { return last_failure_; }
  // Returns the time of the first request, since the epoch.
  Nanos start_ns() const { return start_ns_; }
  // Returns the time from the first request to the end of the last.
  Nanos duration() const { return last_end_; }
  // Returns the longest time by which an iteration of the loop overran its timeout.
  Nanos longest_pause() const { return longest_pause_; }
  // Returns the requests that have ended, in order of sending. Call it once, after the last Advance().
  std::vector<Record> TakeRecords();

 private:
  class Stream;
  static constexpr int kMinFailures = 8;  // Fewer failures may be chance.

  struct NextTurn {
    Prompt prompt;
    std::size_t index = 0;
    int turn = 0;
  };

  Nanos Now() const;
  void FetchNextPrompt();
  bool HasUnusedSlot() const;
  // Returns when the next request that has a slot is due.
  std::optional<Nanos> NextSending() const;
  // `possible` is the earliest time at which the request could have been sent.
  void Send(Prompt prompt, Record record, Nanos possible);
  void SendWhatIsDue();

  const Client& client_;
  PromptSource prompts_;
  std::optional<Prompt> next_;
  const Pace pace_;
  Arrivals arrivals_;
  std::size_t taken_ = 0;
  std::deque<Nanos> slots_freed_;  // The time at which each used slot became free again.
  std::multimap<Nanos, NextTurn> next_turns_;
  std::optional<std::chrono::steady_clock::time_point> origin_;
  Nanos start_ns_ = 0;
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
  Nanos last_reset_ = 0;
  FreezeDetector freeze_detector_;
  std::deque<Record> records_;  // Open streams point into it.
  const Record* last_failure_ = nullptr;
  std::map<const Record*, Stream*> open_;  // The loop owns the streams.
  net::StreamLoop loop_;
};

// Returns a source that produces each of the prompts once.
PromptSource MakePromptSource(std::vector<Prompt> prompts);
Record SendOne(const Client& client, Prompt prompt);

}  // namespace stepscope::load
