#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <thread>

#include "base/os/runtime_folder.h"
#include "serving/handover/protocol.h"

namespace stepscope::handover {

// The wrapper's side: makes it known to leases, and serves them on a thread of its own.
class LeaseServer {
 public:
  // Yields (true) or resumes, and waits for that. Returns one line on what went wrong, or nothing. Must not throw.
  using Switch = std::function<std::string(bool yield)>;

  // `engine_port` is 0 where it is not known. Throws EnvironmentError.
  LeaseServer(int engine_pid, int engine_port, Switch change, const std::filesystem::path& folder = os::RuntimeFolder(),
              const char* ending = kLeaseEnding);
  ~LeaseServer();
  LeaseServer(const LeaseServer&) = delete;
  LeaseServer& operator=(const LeaseServer&) = delete;

 private:
  void Serve();

  Switch change_;
  std::filesystem::path path_;
  int listener_ = -1;
  std::thread thread_;
};

}  // namespace stepscope::handover
