// What the supervisor tells its observer, over a stream socket.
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

// What happens this long after a signal that the engine survived is not its answer to it.
inline constexpr std::chrono::seconds kLongestShutdown(300);

struct Event {
  enum Kind : std::int32_t {
    kStarted,  // `number` is the engine's pid.
    kStdout,   // `bytes` were written. `number` is how many bytes before them the observer was too slow for.
    kStderr,
    kStopping,  // The engine has been asked to stop.
    kExited,    // `number` is the status as waitpid gives it.
    kStopped,   // The same, after a signal that asked the engine to stop.
  };
  Kind kind = kStarted;
  std::int64_t number = 0;
  std::string bytes;
};

// Blocks. Nothing once the supervisor has closed the socket, or has died.
std::optional<Event> ReceiveEvent(int socket);

// Sends without ever making the sender wait: where the queue is full, its oldest console bytes are counted and dropped,
// so that a crash's last words survive.
class EventQueue {
 public:
  explicit EventQueue(int socket) : socket_(socket) {}

  void Push(Event::Kind kind, std::int64_t number, std::string_view bytes = {});
  // The body of a thread. Returns when the observer is gone.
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
