#pragma once

#include <filesystem>
#include <optional>

#include "base/core/json.h"
#include "base/os/guard.h"
#include "serving/server/server.h"

namespace stepscope::profile {

// A server's profiler, from our start to its stop. However we end, even by SIGKILL, it is not left running.
class ArmedProfiler {
 public:
  // Starts it. Throws EnvironmentError where the server refuses; a capture of somebody else's is then left alone.
  // `scratch` is a folder, in the server's terms, for a capture that is made only to cancel ours.
  ArmedProfiler(const server::Server& server, const Json& body, std::filesystem::path scratch);
  ~ArmedProfiler();
  ArmedProfiler(const ArmedProfiler&) = delete;
  ArmedProfiler& operator=(const ArmedProfiler&) = delete;

  net::Response Stop(std::chrono::milliseconds timeout);
  // Says that the files have come, so that nothing of the capture is running or waiting to begin.
  void MarkFinished() { running_ = may_be_waiting_ = false; }

 private:
  void Start(const Json& body);
  void Disarm(std::chrono::milliseconds timeout) const;

  const server::Server& server_;
  const std::filesystem::path scratch_;
  bool running_ = true;
  bool may_be_waiting_;  // For a step or a stage that has not come yet.
  std::optional<os::Guard> guard_;
};

}  // namespace stepscope::profile
