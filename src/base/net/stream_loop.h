#pragma once

#include <chrono>
#include <memory>
#include <string_view>

#include "base/net/http.h"

namespace stepscope::net {

// Receives one response as it arrives. Its methods must not throw or call the loop.
class StreamHandler {
 public:
  virtual ~StreamHandler() = default;
  // This is called only if the status is 200. Returning false ends the response, which then counts as complete.
  virtual bool OnBytes(std::string_view bytes) = 0;
  // The response has a body only where its status is not 200.
  virtual void OnEnd(const Response& response) = 0;
};

// Runs many requests at once on the calling thread, each on its own connection. The cost of a poll depends on how many
// streams have data, and not on how many are open. Destroying the loop closes the remaining connections.
class StreamLoop {
 public:
  StreamLoop();
  ~StreamLoop();
  StreamLoop(const StreamLoop&) = delete;
  StreamLoop& operator=(const StreamLoop&) = delete;

  void Add(Request request, std::unique_ptr<StreamHandler> handler);
  // Waits up to `timeout` for data, and passes it to the handlers. Returns whether any socket was ready.
  bool Poll(std::chrono::milliseconds timeout);
  std::size_t open_streams() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stepscope::net
