#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "base/metrics/store.h"
#include "knowledge/engines/engine.h"
#include "monitor/observer/access_log.h"
#include "monitor/observer/pause_tracker.h"
#include "monitor/observer/stall_detector.h"

namespace stepscope::observer {

// Runs one StallDetector for the whole server and one for each of its data-parallel ranks, and gives each its readings.
class StallWatch {
 public:
  // What is known of the engine besides its page.
  struct Surroundings {
    std::vector<Connection> connections;
    // Of the rank with this number, or of all for "".
    std::function<Activity(const std::string& rank)> activity = [](const std::string&) { return Activity::kUnknown; };
  };
  struct Trouble : StallDetector::Status {
    std::string name;  // Such as "DP rank 1"; empty for the whole server.
  };

  explicit StallWatch(Nanos threshold = 10 * kSecond) : threshold_(threshold) {}

  // Call after the store has taken a page, or the lack of one. `engine` is null where the page names none.
  void ReadPage(const metrics::Store& store, const engines::Engine* engine, const Surroundings& around, Nanos now);
  void PageTimedOut(const Surroundings& around, Nanos now);
  void ReadConsole(console::Stream stream, std::string_view bytes);
  // The scheduler has answered its `pause_route`.
  void NoteAnswer(bool is_paused, Nanos now);
  // What has happened so far is no stall, as during a start-up or a capture.
  void Forgive(Nanos now);

  // Of the engine whose page was last read.
  const engines::MetricsTraits& traits() const { return engine_->metrics; }
  Nanos threshold() const { return threshold_; }
  // Whether the page has a series that shows progress.
  bool can_tell() const { return !schedulers_.empty(); }
  Pause pause() const { return pauses_.state(); }
  // The gravest of any rank.
  StallDetector::Phase phase() const;
  // For how long the server, or any rank, has had requests and made no progress.
  Nanos LongestWait() const;
  // The ranks that are stalled or suspected, or else the whole server if it is.
  std::vector<Trouble> Troubles() const;
  // Whether this is a router with a worker that has not stalled, and so can still serve.
  bool HasWorkingWorker() const;

 private:
  struct Scheduler {
    StallDetector detector;
    SchedulerReading reading;
    std::string rank;
    std::string worker;  // Its address behind a router, where our processes say nothing about it.
  };

  void UpdateDetectors(const Surroundings& around, Nanos now);

  Nanos threshold_;
  const engines::Engine* engine_ = &engines::UnknownEngine();
  std::map<std::string, Scheduler> schedulers_;  // By name, so the whole server is first.
  AccessLog access_log_;
  PauseTracker pauses_;
  double logged_requests_ = 0;
  Nanos answered_ns_ = 0;
};

}  // namespace stepscope::observer
