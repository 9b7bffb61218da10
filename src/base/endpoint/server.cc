#include "base/endpoint/server.h"

#include <poll.h>
#include <sys/eventfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <list>
#include <vector>

namespace stepscope::endpoint {
namespace {

constexpr std::size_t kLongestHead = 16 << 10;
constexpr std::size_t kMostUnreadBytes = 16 << 20;
constexpr std::chrono::seconds kPatience(10);

class Connection {
 public:
  explicit Connection(int socket) : socket_(socket) {}
  ~Connection() { close(socket_); }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;

  pollfd Interest() const { return {socket_, static_cast<short>(reply_.empty() ? POLLIN : POLLOUT)}; }
  bool Overdue() const { return std::chrono::steady_clock::now() > deadline_; }
  bool replying() const { return !reply_.empty(); }
  std::size_t held_bytes() const { return reply_.size(); }

  // False once the connection is finished.
  bool Advance(const Service& service) { return reply_.empty() ? Receive(service) : Send(); }

 private:
  bool Receive(const Service& service) {
    char buffer[4096];
    const ssize_t count = recv(socket_, buffer, sizeof buffer, 0);
    if (count <= 0) return count < 0 && errno == EAGAIN;
    if (answered_) return true;  // Closing with unread bytes would reset the connection and lose the reply.
    head_.append(buffer, count);
    const std::size_t end = std::min(head_.find("\r\n\r\n"), head_.find("\n\n"));
    if (end == head_.npos && head_.size() <= kLongestHead) return true;
    reply_ = end == head_.npos ? Serialise(ErrorReply(431, "the request is too long"))
                               : Respond(service, head_.substr(0, end));
    answered_ = true;
    return Send();
  }

  bool Send() {
    const ssize_t count = send(socket_, reply_.data() + sent_, reply_.size() - sent_, MSG_NOSIGNAL);
    if (count < 0) return errno == EAGAIN;
    deadline_ = std::chrono::steady_clock::now() + kPatience;
    sent_ += count;
    if (sent_ == reply_.size()) {
      std::string().swap(reply_);
      shutdown(socket_, SHUT_WR);
    }
    return true;
  }

  const int socket_;
  std::chrono::steady_clock::time_point deadline_ = std::chrono::steady_clock::now() + kPatience;
  std::string head_;
  std::string reply_;
  std::size_t sent_ = 0;
  bool answered_ = false;
};

// Oldest first.
using Connections = std::list<Connection>;

void Shed(Connections& connections) {
  connections.remove_if([](const Connection& connection) { return connection.Overdue(); });
  // The newest reply stays whatever its size.
  std::size_t held = 0;
  for (auto at = connections.end(); at != connections.begin();) {
    const bool is_newest = held == 0;
    held += (--at)->held_bytes();
    if (held > kMostUnreadBytes && at->replying() && !is_newest) at = connections.erase(at);
  }
  if (connections.size() <= Server::kMostConnections) return;
  const auto idle =
      std::find_if(connections.begin(), std::prev(connections.end()), [](auto& one) { return !one.replying(); });
  connections.erase(idle == std::prev(connections.end()) ? connections.begin() : idle);
}

}  // namespace

Server::Server(Listener listener, Service service)
    : listener_(listener), service_(std::move(service)), stop_(eventfd(0, EFD_CLOEXEC)), thread_([this] { Serve(); }) {}

Server::~Server() {
  eventfd_write(stop_, 1);
  thread_.join();
  close(stop_);
  close(listener_.socket);
}

void Server::Serve() const {
  Connections connections;
  for (;;) {
    std::vector<pollfd> watched = {{stop_, POLLIN}, {listener_.socket, POLLIN}};
    for (const Connection& connection : connections) watched.push_back(connection.Interest());
    poll(watched.data(), watched.size(), connections.empty() ? -1 : 1000);
    if (watched[0].revents != 0) return;

    auto result = watched.begin() + 2;
    for (auto at = connections.begin(); at != connections.end(); ++result) {
      at = result->revents == 0 || at->Advance(service_) ? std::next(at) : connections.erase(at);
    }
    if (watched[1].revents != 0) {
      const int socket = accept4(listener_.socket, nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
      if (socket >= 0) connections.emplace_back(socket);
      if (socket < 0 && (errno == EMFILE || errno == ENFILE)) usleep(100'000);
    }
    Shed(connections);
  }
}

}  // namespace stepscope::endpoint
