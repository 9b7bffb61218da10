#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "diagnosis/findings/finding.h"
#include "diagnosis/rules/pause_tracker.h"
#include "diagnosis/rules/stall_detector.h"
#include "knowledge/engines/engine.h"

namespace stepscope::rules {

// Finds stalls in a server's scrapes and log. It runs one StallDetector for the whole server, and one for each of its
// data-parallel ranks.
class StallMonitor {
 public:
  // What the server's host shows of it. The defaults mean that nothing is known.
  struct HostView {
    std::vector<Connection> connections;
    // Returns the activity of the rank with this number, or of the whole server for "".
    std::function<Activity(const std::string& rank)> activity = [](const std::string&) { return Activity::kUnknown; };
  };

  explicit StallMonitor(Nanos threshold = StallDetector::kDefaultThreshold) : threshold_(threshold) {}

  // Call this after the store has taken a scrape, even a failed one. `engine` is null if it has no engine's metrics.
  void AddScrape(const metrics::Store& store, const engines::Engine* engine, const HostView& host, Nanos now);
  void AddTimeout(const HostView& host, Nanos now);
  // Looks for requests and pauses in a line. Take it from ConsoleFilter, so that a logged prompt cannot fake either.
  void AddLogLine(std::string_view line);
  void AddPauseAnswer(bool is_paused, Nanos now);
  void ResetWait(Nanos now);

  // Returns a finding for each rank that is stalled or suspected, or else one for the whole server if that is.
  std::vector<findings::Finding> Findings() const;
  // Returns the most severe phase of any rank.
  StallDetector::Phase phase() const;
  // Returns the longest time for which the server, or any rank, has had requests and made no progress.
  Nanos LongestWait() const;
  // Returns whether this is a router that can still serve, because one of its workers has not stalled.
  bool HasWorkingWorker() const;

  const engines::MetricsTraits& traits() const { return engine_->metrics; }
  Nanos threshold() const { return threshold_; }
  bool can_detect() const { return !schedulers_.empty(); }  // It takes a series that shows progress.
  Pause pause() const { return pauses_.state(); }

 private:
  struct Scheduler {
    StallDetector detector;
    SchedulerSample sample;
    std::string rank;
    std::string worker;  // Its address behind a router. The local processes say nothing about such a scheduler.
  };

  void UpdateDetectors(const HostView& host, Nanos now);

  Nanos threshold_;
  const engines::Engine* engine_ = &engines::UnknownEngine();
  // The key is a name such as "DP rank 1". The whole server's is empty, so it comes first.
  std::map<std::string, Scheduler> schedulers_;
  PauseTracker pauses_;
  double logged_requests_ = 0;
  Nanos answered_ns_ = 0;
};

}  // namespace stepscope::rules
