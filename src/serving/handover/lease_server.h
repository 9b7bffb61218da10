#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <thread>

#include "base/os/runtime_folder.h"
#include "serving/handover/protocol.h"

namespace stepscope::handover {

// The wrapper's side of the protocol. It listens for leases, and serves them on its own thread.
class LeaseServer {
 public:
  // Releases CUPTI (true) or takes it back, and waits until that is done. Returns one line that says what went wrong,
  // or an empty string. It must not throw.
  using Switch = std::function<std::string(bool yield)>;

  // `engine_port` is 0 if it is not known. Throws EnvironmentError.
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
