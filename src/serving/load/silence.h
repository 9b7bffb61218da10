#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/error.h"
#include "base/core/units.h"
#include "base/net/stream_loop.h"
#include "serving/server/server.h"

namespace stepscope::load {

class ServerFrozen : public EnvironmentError {
 public:
  using EnvironmentError::EnvironmentError;
};

// Tells a frozen server from a slow one while requests are open and none of them gets any output.
//
// It reports the silence after 15 s and then each minute, and gives up after five minutes, which is when SGLang and
// vLLM themselves declare a step dead. Two things extend that. A request that is very long is allowed the time that a
// slow CPU needs for it. And the wait starts again whenever the server's metrics show work, since our requests may be
// queued behind those of other clients. All times are on the caller's clock.
class SilenceWatch {
 public:
  // `expected` is a silence that the user has allowed for.
  explicit SilenceWatch(const server::Server& server, Nanos expected = 0)
      : server_(server), longest_request_(expected) {}

  // A request was sent for which the server must do this much before its first output.
  void Expect(std::int64_t prompt_tokens, std::int64_t unstreamed_tokens);
  // Output has arrived, or no request is open.
  void Reset(Nanos now);
  // Call it often. It never blocks, and throws ServerFrozen when the wait is over.
  void Check(Nanos now, std::int64_t open_requests);
  // Check() calls this with each metrics page that it has fetched.
  void ReadMetrics(std::string_view page, Nanos now);

 private:
  Nanos Limit() const;
  void PollMetrics(Nanos now);

  const server::Server& server_;
  Nanos longest_request_;
  Nanos last_output_ = 0, last_work_ = 0, last_fetch_ = 0;
  int reports_ = 0;
  std::vector<double> progress_;  // From the latest page of this silence.
  std::optional<std::string> page_;
  std::optional<net::StreamLoop> fetches_;
};

}  // namespace stepscope::load
