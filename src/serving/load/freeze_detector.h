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

// Distinguishes a frozen server from a slow one while requests are open and none of them receives output.
//
// It reports the silence after 15 s and then every minute. It gives up after five minutes, which is when SGLang and
// vLLM themselves declare a step dead. A very long request extends that to the time that a slow CPU needs for it. The
// wait also restarts whenever the server's metrics show work, since our requests may be queued behind those of other
// clients. All times are on the caller's clock.
class FreezeDetector {
 public:
  // `expected` is a period of silence that the user has allowed.
  explicit FreezeDetector(const server::Server& server, Nanos expected = 0)
      : server_(server), longest_request_(expected) {}

  // Reports how many tokens the server must process for a new request before its first output.
  void Expect(std::int64_t prompt_tokens, std::int64_t unstreamed_tokens);
  // Call this when output has arrived or no request is open.
  void Reset(Nanos now);
  // Call this often. It never blocks, and throws ServerFrozen when the wait is over.
  void Check(Nanos now, std::int64_t open_requests);

 private:
  Nanos Limit() const;
  void PollMetrics(Nanos now);
  void ReadMetrics(std::string_view scrape, Nanos now);

  const server::Server& server_;
  Nanos longest_request_;
  Nanos last_output_ = 0, last_work_ = 0, last_fetch_ = 0;
  int reports_ = 0;
  std::vector<double> progress_;  // The progress counters in the latest scrape of this silence.
  std::optional<std::string> scrape_;
  std::optional<net::StreamLoop> fetches_;
};

}  // namespace stepscope::load
