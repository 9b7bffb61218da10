// Decides whether a scheduler that makes no tokens is idle, paused, in a long step, or hung.
//
// The detector is given a reading about once a second, and has no clock or input of its own. A *wait* begins when the
// scheduler has requests, and ends when it makes progress or has none. Once a wait has lasted for the threshold, the
// evidence picks one of four states:
//
//   kStaleGauges  Nobody is waiting: the gauges show requests whose clients have gone.
//   kLongStep     Its processes demonstrably compute, as in a long prefill or a compilation.
//   kSuspected    A hang cannot be told from a long step. A spinning collective keeps CPUs and GPUs busy too.
//   kStalled      The evidence of a hang is strong. This state lasts until the wait ends.
//
// docs/reference/alarms.md gives the rules as a table, and their limits.
#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <vector>

#include "base/core/enum_names.h"
#include "base/core/units.h"
#include "monitor/observer/connections.h"

namespace stepscope::observer {

// What a scheduler's processes and GPUs have been doing in the last few seconds.
enum class Activity : std::uint8_t {
  kUnknown,  // They are not ours to see, as in another container.
  kNone,     // They sleep, or spin while their GPUs provably do nothing.
  kBusy,     // They use a CPU or a GPU, which may be work or spinning.
  kWorking,  // Kernels finish, or memory is read or allocated, which spinning does not do.
  kStopped,  // One of them was stopped by a signal or a debugger.
};

// One look at a whole server, or at one of its data-parallel ranks. Counters are totals.
struct SchedulerReading {
  std::vector<double> progress;    // One of them changes whenever a step has done a request's work.
  std::vector<double> heartbeats;  // Each changes while its scheduler's loop runs. Empty where there are none.
  double running = 0, waiting = 0;
  double input_tokens = 0, output_tokens = 0;
  double arrivals = 0, ended = 0;    // Requests, as the front end counts them.
  bool arrivals_are_logged = false;  // They come from the access log, which is late but has no refused requests.
  bool is_rank = false;              // The connections may be for other ranks.
  bool paused = false;
  bool answers = false;  // The scheduler has just answered a question of ours.
  bool page_blocked = false;
  Activity activity = Activity::kUnknown;
  std::vector<Connection> connections;  // Of the whole server's clients.
  Nanos gauge_lag = 0;                  // For how long an engine without heartbeats may show requests that have ended.
};

class StallDetector {
 public:
  enum class Phase : std::uint8_t { kIdle, kServing, kPaused, kStaleGauges, kLongStep, kSuspected, kStalled };

  struct Status {
    Phase phase = Phase::kIdle;
    Nanos since_ns = 0;  // When the wait began; 0 where there is none.
    Nanos length = 0;    // Of the wait, as far as readings show.
    double running = 0, waiting = 0;
    double unseen = 0;  // Requests that the scheduler has not taken up.
    Activity activity = Activity::kUnknown;
    bool page_blocked = false;
  };

  // Multiples of the threshold after which time alone is strong evidence: without a sign of computing, and with one.
  static constexpr int kQuietLimit = 6, kBusyLimit = 30;

  explicit StallDetector(Nanos threshold) : threshold_(threshold) {}

  void Update(const SchedulerReading& reading, Nanos now);
  // What has happened so far is no stall, as during a start-up or a capture.
  void Forgive(Nanos now);

  const Status& status() const { return status_; }

 private:
  void NoteProgress(const SchedulerReading& reading, bool moved, Nanos now);
  void NoteArrivals(const SchedulerReading& reading, bool moved, Nanos now);
  void NoteClients(const SchedulerReading& reading, bool moved, Nanos now);
  void NoteActivity(const SchedulerReading& reading, Nanos now);
  // Counts the requests, and begins, extends or ends the wait.
  void TrackWait(const SchedulerReading& reading, bool moved, Nanos now);
  // These three are for a wait that has reached the threshold.
  bool NobodyWaits(const SchedulerReading& reading, Nanos now) const;
  bool MayBeOneSlowStart() const;
  Phase Judge(const SchedulerReading& reading, Nanos now) const;

  // Both are false for an engine without heartbeats.
  bool LoopRuns(Nanos now) const;
  bool LoopHalted(const SchedulerReading& reading, Nanos now) const;
  bool IsRecent(Nanos time_ns, Nanos now) const { return time_ns != 0 && now - time_ns <= threshold_ / 2; }

  Nanos threshold_;
  Status status_;
  std::optional<SchedulerReading> last_;

  // When each was last seen; 0 for never.
  Nanos progress_ns_ = 0, heartbeat_ns_ = 0, client_ns_ = 0, backlog_grew_ns_ = 0, busy_ns_ = 0, working_ns_ = 0;
  Nanos forgiven_ns_ = 0;

  bool was_decoding_ = false;  // The last progress was in the middle of replies.
  bool gauges_are_stale_ = false;
  double arrivals_taken_ = 0;
  int connections_score_ = 0;        // Above 0 where requests have been coming over connections that we can see.
  std::deque<double> recent_ended_;  // At the last few readings.
  Nanos extra_time_ = 0;             // Added to the threshold while the gauges may be lagging.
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

}  // namespace stepscope::observer
