#include "monitor/supervisor/events.h"

#include <sys/socket.h>

#include <cerrno>
#include <chrono>
#include <utility>
#include "base/os/write_all.h"

namespace stepscope::supervisor {
namespace {

// Eight ranks crashing at once print a megabyte or two.
constexpr std::size_t kMostWaitingBytes = 4 << 20;
// Lines gather for so long, or up to so many bytes, so that a talkative engine does not wake the observer for each.
constexpr std::chrono::milliseconds kGathering{200};
constexpr std::size_t kFullBatch = 64 << 10;

struct Header {
  Event::Kind kind;
  std::uint32_t size;
  std::int64_t number;
};

bool ReceiveAll(int socket, char* into, std::size_t size) {
  while (size > 0) {
    const ssize_t count = recv(socket, into, size, 0);
    if (count < 0 && errno == EINTR) continue;
    if (count <= 0) return false;
    into += count;
    size -= count;
  }
  return true;
}

}  // namespace

std::optional<Event> ReceiveEvent(int socket) {
  Header header{};
  if (!ReceiveAll(socket, reinterpret_cast<char*>(&header), sizeof header)) return std::nullopt;
  Event event{header.kind, header.number, std::string(header.size, '\0')};
  if (!ReceiveAll(socket, event.bytes.data(), header.size)) return std::nullopt;
  return event;
}

void EventQueue::Push(Event::Kind kind, std::int64_t number, std::string_view bytes) {
  const std::lock_guard lock(mutex_);
  if (!bytes.empty() && waiting_.size() > kMostWaitingBytes) {
    dropped_ += std::ssize(bytes);
    return;
  }
  const Header header{kind, static_cast<std::uint32_t>(bytes.size()),
                      bytes.empty() ? number : std::exchange(dropped_, 0)};
  const bool first = waiting_.empty();
  waiting_.append(reinterpret_cast<const char*>(&header), sizeof header).append(bytes);
  urgent_ |= bytes.empty() || waiting_.size() > kFullBatch;
  if (first || urgent_) filled_.notify_one();
}

void EventQueue::Deliver() {
  for (;;) {
    std::unique_lock lock(mutex_);
    filled_.wait(lock, [this] { return !waiting_.empty(); });
    filled_.wait_for(lock, kGathering, [this] { return urgent_; });
    urgent_ = false;
    const std::string batch = std::exchange(waiting_, {});
    lock.unlock();
    if (os::WriteAll(socket_, batch) != 0) return;
  }
}

}  // namespace stepscope::supervisor
