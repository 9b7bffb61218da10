#pragma once

#include <atomic>

#include "monitor/supervisor/events.h"

namespace stepscope::supervisor {

// Sits between the engine and one of our output streams. It passes every byte on, and sends a copy to the observer. If
// our stream is a terminal, the engine gets one too, so that its colours and buffering do not change.
class Tap {
 public:
  // Throws EnvironmentError.
  Tap(int target, Event::Kind kind, EventQueue& events);
  Tap(const Tap&) = delete;
  Tap& operator=(const Tap&) = delete;

  int engine_end() const { return engine_end_; }
  void CopyWindowSize() const;

  // Copies the output on its own thread, once the engine has started. A reader that stalls blocks the engine, as it
  // would without the wrapper.
  void Pump();
  // Tells Pump that the engine has exited, so that it passes on what is left and stops.
  void Finish() const;
  bool done() const { return done_; }

 private:
  enum class Step { kCopied, kEmpty, kEnded };
  Step CopySome(bool observed) const;
  void ServeSurvivors() const;

  const int target_;
  const Event::Kind kind_;
  EventQueue& events_;
  int our_end_ = -1, engine_end_ = -1, finish_ = -1;
  std::atomic<bool> done_ = false;
};

// Returns whether both output streams go to one place. One tap must then serve both, to keep their lines in order.
bool StreamsAreMerged();

}  // namespace stepscope::supervisor
