#pragma once

#include <chrono>
#include <memory>

#include "base/endpoint/listener.h"
#include "base/endpoint/request.h"

namespace stepscope::endpoint {

// Serves HTTP with libmicrohttpd on one thread, with one request for each connection.
//
// It runs for weeks beside a production engine, so everything that a client can use up is limited: the number of
// connections, the size and the duration of a request, and the bytes of unread replies. When a limit is reached, the
// oldest connection is closed, so that idle or slow clients cannot lock out a new one.
class Server {
 public:
  // Takes ownership of the listener's socket. A client has `timeout` to send its request, and may then go for as long
  // without reading. Throws EnvironmentError.
  Server(Listener listener, Service service, std::chrono::seconds timeout = std::chrono::seconds(10));
  ~Server();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stepscope::endpoint
