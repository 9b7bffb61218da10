#pragma once

#include <filesystem>
#include <functional>
#include <string>
#include <thread>

#include "base/os/runtime_folder.h"

namespace stepscope::handover {

// The wrapper's side: makes it known to leases, and serves them on a thread of its own.
class Desk {
 public:
  // Yields (true) or resumes, and waits for that. Returns one line on what went wrong, or nothing. Must not throw.
  using Switch = std::function<std::string(bool yield)>;

  // `engine_port` is 0 where it is not known. Throws EnvironmentError.
  Desk(int engine_pid, int engine_port, Switch change, const std::filesystem::path& folder = os::RuntimeFolder());
  ~Desk();
  Desk(const Desk&) = delete;
  Desk& operator=(const Desk&) = delete;

 private:
  void Serve();

  Switch change_;
  std::filesystem::path path_;
  int listener_ = -1;
  std::thread thread_;
};

}  // namespace stepscope::handover
