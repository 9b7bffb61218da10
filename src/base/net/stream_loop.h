#pragma once

#include <chrono>
#include <memory>
#include <string_view>

#include "base/net/http.h"

namespace stepscope::net {

// Receives one answer as it arrives. Neither method may throw or touch the loop.
class StreamHandler {
 public:
  virtual ~StreamHandler() = default;
  // Only for an answer with status 200. False ends the answer there, as a whole one.
  virtual bool OnBytes(std::string_view bytes) = 0;
  // The response has a body only where its status is not 200.
  virtual void OnEnd(const Response& response) = 0;
};

// Many requests at once on the calling thread, each on a connection of its own. The cost of a round depends on how
// many streams have news, not on how many are open. Destroying the loop hangs up on the rest.
class StreamLoop {
 public:
  StreamLoop();
  ~StreamLoop();
  StreamLoop(const StreamLoop&) = delete;
  StreamLoop& operator=(const StreamLoop&) = delete;

  void Add(Request request, std::unique_ptr<StreamHandler> handler);
  // Waits at most `patience` for news and hands it out. Returns whether there was any.
  bool Poll(std::chrono::milliseconds patience);
  std::size_t open_streams() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stepscope::net
