#pragma once

#include <filesystem>
#include <optional>

#include "base/core/json.h"
#include "base/os/guard.h"
#include "serving/server/server.h"

namespace stepscope::profile {

// Starts a server's profiler, and makes sure that it is stopped however this process ends, even by SIGKILL.
class ArmedProfiler {
 public:
  // Throws EnvironmentError if the server refuses to start, and then leaves anyone else's recording alone. `scratch` is
  // a folder, as the server sees it, for an empty recording that is made only to cancel a pending one.
  ArmedProfiler(const server::Server& server, const Json& body, std::filesystem::path scratch);
  ~ArmedProfiler();
  ArmedProfiler(const ArmedProfiler&) = delete;
  ArmedProfiler& operator=(const ArmedProfiler&) = delete;

  net::Response Stop(std::chrono::milliseconds timeout);
  // Call this once the files have arrived, which shows that the recording is neither running nor pending.
  void MarkFinished() { running_ = may_be_pending_ = false; }

 private:
  void Start(const Json& body);
  void Disarm(std::chrono::milliseconds timeout) const;

  const server::Server& server_;
  const std::filesystem::path scratch_;
  bool running_ = true;
  bool may_be_pending_;  // The engine may be waiting for a step or a stage that has not come yet.
  std::optional<os::Guard> guard_;
};

}  // namespace stepscope::profile
