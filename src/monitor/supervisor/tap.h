#pragma once

#include <atomic>

#include "monitor/supervisor/events.h"

namespace stepscope::supervisor {

// Stands between the engine and one of our output streams: passes every byte on, and copies it to the observer.
// Where ours is a terminal the engine gets one too, so that its colours and buffering stay as they would be.
class Tap {
 public:
  // Throws EnvironmentError.
  Tap(int target, Event::Kind kind, EventQueue& events);
  Tap(const Tap&) = delete;
  Tap& operator=(const Tap&) = delete;

  int engine_end() const { return engine_end_; }
  void CopyWindowSize() const;

  // The body of a thread, once the engine has its end. A reader that stalls holds the engine up as it would without us.
  void Pump();
  // The engine has exited: pass on what is left, then stop.
  void Finish() const;
  bool done() const { return done_; }

 private:
  enum class Step { kCopied, kEmpty, kEnded };
  Step CopySome(bool observed) const;
  void ServeSurvivors() const;

  const int target_;
  const Event::Kind kind_;
  EventQueue& events_;
  int our_end_ = -1;
  int engine_end_ = -1;
  int finish_ = -1;
  std::atomic<bool> done_ = false;
};

// Whether our two streams go to one place. One tap must then serve both, or their lines would change order.
bool StreamsAreMerged();

}  // namespace stepscope::supervisor
