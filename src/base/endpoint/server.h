#pragma once

#include <cstddef>
#include <thread>

#include "base/endpoint/listener.h"
#include "base/endpoint/request.h"

namespace stepscope::endpoint {

// Answers GET requests on one thread, one request a connection.
//
// It runs for weeks beside a production engine, so everything that a client can use up is bounded: connections, the
// size of a request, its time, and replies that wait to be read. When a bound is reached the oldest connection goes,
// so idle clients cannot lock a new one out. A library such as cpp-httplib, with a blocking thread for each connection
// and no limit on its queue or on a header's length, would offer none of this.
class Server {
 public:
  static constexpr std::size_t kMostConnections = 32;

  // Takes the listener's socket over.
  Server(Listener listener, Service service);
  ~Server();
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;

 private:
  void Serve() const;

  const Listener listener_;
  const Service service_;
  const int stop_;
  std::thread thread_;
};

}  // namespace stepscope::endpoint
