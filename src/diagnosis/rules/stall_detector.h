// Decides whether a scheduler that produces no tokens is idle, paused, in a long step, or hung.
//
// The detector is given a sample about once a second, and has no clock or input of its own. A *wait* begins when the
// scheduler has requests, and ends when it makes progress or has none left. Once a wait has lasted for the threshold,
// the evidence picks one of four phases:
//
//   kStaleGauges  Nobody is waiting: the gauges show requests whose clients have gone.
//   kLongStep     Its processes are provably computing, as in a long prefill or a compilation.
//   kSuspected    A hang cannot be told from a long step. A spinning collective keeps CPUs and GPUs busy too.
//   kStalled      The evidence of a hang is strong. This phase lasts until the wait ends.
//
// It assumes that some counter changes whenever a step does a request's work. docs/reference/alarms.md gives the rules
// as a table, with their limits.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/units.h"

namespace stepscope::rules {

// A client's open TCP connection, as seen from the server's end.
struct Connection {
  bool unanswered = false;  // The client was the last to send.
  Nanos quiet_for = 0;      // The time since either side sent anything.
};

// What a scheduler's processes and GPUs have been doing in the last few seconds.
enum class Activity : std::uint8_t {
  kUnknown,  // The processes cannot be seen, for example because they are in another container.
  kNone,     // They sleep, or spin while their GPUs provably do nothing.
  kBusy,     // They use a CPU or a GPU, which may be work or spinning.
  kWorking,  // Kernels finish, or memory is read or allocated, which spinning does not do.
  kStopped,  // One of them was stopped by a signal or a debugger.
};

// The state of a whole server, or of one data-parallel rank, at one moment. Counters are totals.
struct SchedulerSample {
  std::vector<double> progress;    // One of them changes whenever a step has done a request's work.
  std::vector<double> heartbeats;  // Each changes while its scheduler's loop runs. Some engines have none.
  double running = 0, waiting = 0;
  double input_tokens = 0, output_tokens = 0;
  double arrivals = 0, ended = 0;  // These count requests as the front end sees them.
  // Arrivals come from the access log, which is late but leaves out refused requests.
  bool arrivals_are_logged = false;
  bool is_rank = false;  // The sample covers one rank, so the connections may be for other ranks.
  bool paused = false;
  bool answers = false;         // The scheduler itself has just answered a query.
  bool scrape_blocked = false;  // The latest scrape timed out.
  Activity activity = Activity::kUnknown;
  std::vector<Connection> connections;  // These are the whole server's clients.
  Nanos gauge_lag = 0;                  // An engine without heartbeats may show ended requests for this long.
};

class StallDetector {
 public:
  enum class Phase : std::uint8_t { kIdle, kServing, kPaused, kStaleGauges, kLongStep, kSuspected, kStalled };

  struct Status {
    Phase phase = Phase::kIdle;
    Nanos since_ns = 0;  // The start of the wait, or 0 if there is none.
    Nanos length = 0;    // The length of the wait at the latest sample.
    double running = 0, waiting = 0;
    double unseen = 0;  // Requests that the scheduler has not taken up.
    Activity activity = Activity::kUnknown;
    bool scrape_blocked = false;
  };

  static constexpr Nanos kDefaultThreshold = 10 * kSecond;
  // After these multiples of the threshold, the length of a wait is strong evidence by itself. The first applies when
  // there is no sign of computing, and the second when there is.
  static constexpr int kQuietLimit = 6, kBusyLimit = 30;

  explicit StallDetector(Nanos threshold) : threshold_(threshold) {}

  void Update(const SchedulerSample& sample, Nanos now);
  // Starts the current wait again, because a start-up or a profiler explains the time so far.
  void ResetWait(Nanos now);

  const Status& status() const { return status_; }

 private:
  void TrackProgress(const SchedulerSample& sample, bool progressed, Nanos now);
  void TrackArrivals(const SchedulerSample& sample, bool progressed, Nanos now);
  void TrackClients(const SchedulerSample& sample, bool progressed, Nanos now);
  void TrackActivity(const SchedulerSample& sample, Nanos now);
  // Counts the requests, and begins, extends or ends the wait.
  void TrackWait(const SchedulerSample& sample, bool progressed, Nanos now);
  // These three apply to a wait that has reached the threshold.
  bool NobodyWaits(const SchedulerSample& sample, Nanos now) const;
  bool MayBeOneSlowStart() const;
  Phase Classify(const SchedulerSample& sample, Nanos now) const;

  // Both are false for an engine without heartbeats.
  bool LoopRuns(Nanos now) const;
  bool LoopHalted(const SchedulerSample& sample, Nanos now) const;
  bool IsRecent(Nanos time_ns, Nanos now) const { return time_ns != 0 && now - time_ns <= threshold_ / 2; }

  Nanos threshold_;
  Status status_;
  std::optional<SchedulerSample> last_;

  // Each holds the last time that its event was seen, or 0 if it never was.
  Nanos progress_ns_ = 0, heartbeat_ns_ = 0, client_ns_ = 0, backlog_grew_ns_ = 0, busy_ns_ = 0, working_ns_ = 0;
  Nanos reset_ns_ = 0;

  bool was_decoding_ = false;  // The last progress was in the middle of replies.
  bool gauges_are_stale_ = false;
  double arrivals_taken_ = 0;        // The arrivals that the scheduler is known to have taken up.
  int connections_score_ = 0;        // This is above 0 if requests have been arriving over visible connections.
  std::deque<double> recent_ended_;  // The count of ended requests in each of the last few samples.
  Nanos extra_time_ = 0;             // This is added to the threshold while the gauges may be lagging.
};

constexpr auto NamesOf(StallDetector::Phase) {
  using Phase = StallDetector::Phase;
  return std::to_array<Named<Phase>>({{Phase::kIdle, "idle"},
                                      {Phase::kServing, "serving"},
                                      {Phase::kPaused, "paused"},
                                      {Phase::kStaleGauges, "stale_gauges"},
                                      {Phase::kLongStep, "long_step"},
                                      {Phase::kSuspected, "suspected"},
                                      {Phase::kStalled, "stalled"}});
}

}  // namespace stepscope::rules
