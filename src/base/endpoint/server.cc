#include "base/endpoint/server.h"

#include <microhttpd.h>
#include <sys/socket.h>

#include <algorithm>
#include <condition_variable>
#include <list>
#include <mutex>
#include <thread>

#include "base/core/error.h"

namespace stepscope::endpoint {
namespace {

constexpr unsigned kMaxConnections = 32;
constexpr std::size_t kMaxRequestBytes = 16 << 10, kMaxUnreadBytes = 16 << 20;

struct Connection {
  MHD_Connection* handle = nullptr;
  std::size_t reply_bytes = 0;  // This is 0 until the request has arrived.
  std::chrono::steady_clock::time_point opened = std::chrono::steady_clock::now();
};

std::multimap<std::string, std::string> ReadValues(MHD_Connection* connection, MHD_ValueKind kind) {
  std::multimap<std::string, std::string> values;
  const auto add = [](void* out, MHD_ValueKind, const char* name, const char* value) {
    static_cast<decltype(values)*>(out)->emplace(name, value != nullptr ? value : "");
    return MHD_YES;
  };
  MHD_get_connection_values(connection, kind, add, &values);
  return values;
}

}  // namespace

struct Server::State {
  static void OnConnection(void* context, MHD_Connection* handle, void**, MHD_ConnectionNotificationCode event) {
    auto& self = *static_cast<State*>(context);
    const std::lock_guard lock(self.mutex);
    self.connections.remove_if([&](const Connection& connection) { return connection.handle == handle; });
    if (event != MHD_CONNECTION_NOTIFY_STARTED) return;
    if (self.connections.size() >= kMaxConnections && !self.CloseOldest([](auto& one) { return one.reply_bytes == 0; }))
      self.CloseOldest([](auto&) { return true; });
    self.connections.push_back({handle});
  }

  static MHD_Result OnRequest(void* context, MHD_Connection* handle, const char* path, const char* method, const char*,
                              const char*, std::size_t*, void**) {
    auto& self = *static_cast<State*>(context);
    const std::lock_guard lock(self.mutex);
    const auto connection = std::ranges::find(self.connections, handle, &Connection::handle);
    if (connection == self.connections.end()) return MHD_NO;
    Request request{.path = path, .method = method, .headers = ReadValues(handle, MHD_HEADER_KIND)};
    for (const auto& [name, value] : ReadValues(handle, MHD_GET_ARGUMENT_KIND)) request.query[name] = value;
    Reply reply = Respond(self.service, request);
    // The newest reply is kept whatever its size.
    while (self.UnreadBytes() + reply.body.size() > kMaxUnreadBytes &&
           self.CloseOldest([](auto& other) { return other.reply_bytes > 0; })) {
    }
    connection->reply_bytes = reply.body.size();

    MHD_Response* response =
        MHD_create_response_from_buffer(reply.body.size(), reply.body.data(), MHD_RESPMEM_MUST_COPY);
    if (response == nullptr) return MHD_NO;
    MHD_add_response_header(response, "Content-Type", reply.content_type.c_str());
    MHD_add_response_header(response, "Cache-Control", "no-store");
    MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
    MHD_add_response_header(response, "Connection", "close");
    if (reply.status == 401) MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
    if (reply.status == 405) MHD_add_response_header(response, "Allow", "GET, HEAD");
    const MHD_Result queued = MHD_queue_response(handle, reply.status, response);
    MHD_destroy_response(response);
    return queued;
  }

  // The library's timeout restarts with every byte, so it does not end a request that trickles in.
  void CloseSlowRequests(const std::stop_token& stop, std::chrono::seconds timeout) {
    const auto is_overdue = [&](const Connection& connection) {
      return connection.reply_bytes == 0 && std::chrono::steady_clock::now() - connection.opened > timeout;
    };
    std::condition_variable_any sleeper;
    std::unique_lock lock(mutex);
    while (!sleeper.wait_for(lock, stop, std::chrono::seconds(1), [&] { return stop.stop_requested(); })) {
      while (CloseOldest(is_overdue)) continue;
    }
  }

  // Returns false if no connection matches. The library frees the connection when it sees the socket shut down.
  bool CloseOldest(const std::function<bool(const Connection&)>& matches) {
    const auto oldest = std::ranges::find_if(connections, matches);
    if (oldest == connections.end()) return false;
    shutdown(MHD_get_connection_info(oldest->handle, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd, SHUT_RDWR);
    connections.erase(oldest);
    return true;
  }

  std::size_t UnreadBytes() const {
    std::size_t bytes = 0;
    for (const Connection& connection : connections) bytes += connection.reply_bytes;
    return bytes;
  }

  Service service;
  std::mutex mutex;                   // Guards `connections`, which the library's thread and the timer share.
  std::list<Connection> connections;  // The oldest comes first.
  MHD_Daemon* daemon = nullptr;
  std::jthread timer;
};

Server::Server(Listener listener, Service service, std::chrono::seconds timeout)
    : state_(new State{std::move(service)}) {
  state_->timer = std::jthread(std::bind_front(&State::CloseSlowRequests, state_.get()), timeout);
  // The library's own limit is higher than ours, because at its limit it would stop accepting new clients.
  state_->daemon = MHD_start_daemon(
      MHD_USE_POLL_INTERNAL_THREAD | MHD_USE_ITC, 0, nullptr, nullptr, State::OnRequest, state_.get(),
      MHD_OPTION_LISTEN_SOCKET, listener.socket, MHD_OPTION_NOTIFY_CONNECTION, State::OnConnection, state_.get(),
      MHD_OPTION_CONNECTION_LIMIT, 2 * kMaxConnections, MHD_OPTION_CONNECTION_TIMEOUT,
      static_cast<unsigned>(timeout.count()), MHD_OPTION_CONNECTION_MEMORY_LIMIT, kMaxRequestBytes, MHD_OPTION_END);
  if (state_->daemon == nullptr) throw EnvironmentError("cannot start the HTTP server. Check `ulimit -a`.");
}

Server::~Server() { MHD_stop_daemon(state_->daemon); }

}  // namespace stepscope::endpoint
