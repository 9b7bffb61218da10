#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/metrics/store.h"
#include "monitor/observer/vitals.h"

namespace stepscope::observer {

// Whether the engine gets on with its requests, from one reading of its page to the next.
class Pulse {
 public:
  // A time in which it had requests and made no progress.
  struct Wait {
    std::string engine;  // One of several; empty for all.
    Nanos since_ns = 0;
    Nanos length = 0;  // As far as readings show.
    double running = 0, waiting = 0;
    double unseen = 0;  // Requests that the scheduler has not taken up.
    bool page_hangs = false;
  };

  // After each reading that the store has taken, with the vitals that it then gives.
  void Read(const metrics::Store& store, const Vitals& vitals, Nanos now);
  void ReadingTimedOut(Nanos now);
  // What went before is no stall, as during a start-up or a capture.
  void Excuse(Nanos now);

  // Whether the page has a series that shows progress.
  bool can_tell() const { return !engines_.empty(); }
  // The whole server's, or else each engine's, that is at least so long.
  std::vector<Wait> Waits(Nanos least) const;

 private:
  struct Engine {
    std::vector<double> progress;
    Wait wait;           // `since_ns` is 0 while it has no requests.
    Nanos patience = 0;  // Its gauges may be out of date.
  };

  std::map<std::string, Engine> engines_;  // The first is the whole server.
  std::optional<double> heartbeat_;
  double arrivals_ = 0, held_ = 0;  // At the last reading.
  double arrivals_seen_ = 0;
  std::deque<double> ended_;  // The count of requests at the last readings.
};

}  // namespace stepscope::observer
