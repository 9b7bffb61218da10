#include "monitor/supervisor/events.h"

#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include "base/core/files.h"

namespace stepscope::supervisor {
namespace {

// Eight ranks crashing at once print a megabyte or two.
constexpr std::size_t kMaxWaitingBytes = 4 << 20;
// Output is batched for this long, or up to this many bytes, so that the observer is not woken for each line.
constexpr std::chrono::milliseconds kBatchDelay{200};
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
  const bool first = waiting_.empty();
  const bool joins =
      !first && !bytes.empty() && waiting_.back().kind == kind && waiting_.back().bytes.size() < kFullBatch;
  (joins ? waiting_.back() : waiting_.emplace_back(Event{kind, number})).bytes += bytes;
  waiting_bytes_ += bytes.size() + (joins ? 0 : sizeof(Event));
  const auto has_bytes = [](const Event& event) { return !event.bytes.empty(); };
  while (waiting_bytes_ > kMaxWaitingBytes) {
    const auto oldest = std::ranges::find_if(waiting_, has_bytes);
    std::find_if(oldest + 1, waiting_.end(), has_bytes)->number += oldest->number + std::ssize(oldest->bytes);
    waiting_bytes_ -= oldest->bytes.size() + sizeof(Event);
    waiting_.erase(oldest);
  }
  urgent_ |= bytes.empty() || waiting_bytes_ > kFullBatch;
  if (first || urgent_) filled_.notify_one();
}

void EventQueue::Deliver() {
  for (;;) {
    std::unique_lock lock(mutex_);
    filled_.wait(lock, [this] { return !waiting_.empty(); });
    filled_.wait_for(lock, kBatchDelay, [this] { return urgent_; });
    // Batches are kept small, since bytes that have left the queue can no longer be dropped for later ones.
    std::string batch;
    for (; !waiting_.empty() && batch.size() < kFullBatch; waiting_.pop_front()) {
      const Event& event = waiting_.front();
      const Header header{event.kind, static_cast<std::uint32_t>(event.bytes.size()), event.number};
      batch.append(reinterpret_cast<const char*>(&header), sizeof header).append(event.bytes);
      waiting_bytes_ -= event.bytes.size() + sizeof(Event);
    }
    urgent_ = !waiting_.empty();
    lock.unlock();
    if (WriteAll(socket_, batch) != 0) return;
  }
}

}  // namespace stepscope::supervisor
