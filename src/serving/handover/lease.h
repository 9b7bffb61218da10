#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/os/runtime_folder.h"

namespace stepscope::handover {

// While a Lease exists, the injected library in a server under this user's `stepscope run` leaves CUPTI to
// torch.profiler. Hold it from before /start_profile until the traces are written. It does nothing for any other
// server, and sends nothing to the URL.
class Lease {
 public:
  // Waits up to 30 s for every process to release CUPTI. Throws only for a malformed URL.
  explicit Lease(std::string_view url, const std::filesystem::path& folder = os::RuntimeFolder());
  // Waits a few seconds for the wrapper to resume. It also resumes if this process dies.
  ~Lease();
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  bool wrapped() const { return socket_ >= 0; }
  // Says why the trace may lack GPU events, and what to do. It is empty if all went well or there is no wrapper.
  const std::string& problem() const { return problem_; }

 private:
  int socket_ = -1;
  std::string problem_;
};

}  // namespace stepscope::handover
