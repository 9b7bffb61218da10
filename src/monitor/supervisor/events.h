// The events that the supervisor sends to its observer over a stream socket.
#pragma once

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>

namespace stepscope::supervisor {

// An engine that is still running this long after a signal to stop has ignored that signal.
inline constexpr std::chrono::seconds kMaxShutdown(300);

struct Event {
  enum Kind : std::int32_t {
    kStarted,  // `number` is the engine's pid.
    kStdout,   // The engine wrote `bytes`. `number` counts earlier bytes that were dropped.
    kStderr,
    kStopping,  // The engine has been asked to stop.
    kExited,    // `number` is the status as waitpid gives it.
    kStopped,   // This is like kExited, but follows a signal that asked the engine to stop.
  };
  Kind kind = kStarted;
  std::int64_t number = 0;
  std::string bytes;
};

// Blocks until an event arrives. Returns null once the supervisor has closed the socket or has died.
std::optional<Event> ReceiveEvent(int socket);

// Sends events without ever making the sender wait. If the queue is full, its oldest console bytes are counted and
// dropped, so that the last output before a crash survives.
class EventQueue {
 public:
  explicit EventQueue(int socket) : socket_(socket) {}

  void Push(Event::Kind kind, std::int64_t number, std::string_view bytes = {});
  // Sends the queued events until the observer is gone. Run it on its own thread.
  void Deliver();

 private:
  const int socket_;
  std::mutex mutex_;
  std::condition_variable filled_;
  std::deque<Event> waiting_;
  std::size_t waiting_bytes_ = 0;
  bool urgent_ = false;
};

}  // namespace stepscope::supervisor
