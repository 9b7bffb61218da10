#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/os/runtime_folder.h"

namespace stepscope::handover {

// While it lives, a server that this user's `stepscope run` wraps leaves CUPTI to torch.profiler. Hold it from before
// /start_profile until the traces are written. It does nothing for any other server, and sends nothing to the URL.
//
//   const handover::Lease lease(url);
//   if (!lease.problem().empty()) progress.Warn(lease.problem());
class Lease {
 public:
  // Waits until every process has yielded, for 30 s at most. Throws only for a malformed URL.
  explicit Lease(std::string_view url, const std::filesystem::path& folder = os::RuntimeFolder());
  // Waits a few seconds for the wrapper to resume. It also resumes if this process dies.
  ~Lease();
  Lease(const Lease&) = delete;
  Lease& operator=(const Lease&) = delete;

  bool wrapped() const { return socket_ >= 0; }
  // Why the trace may lack GPU events, with the remedy. Empty if all yielded, or there is no wrapper.
  const std::string& problem() const { return problem_; }

 private:
  int socket_ = -1;
  std::string problem_;
};

}  // namespace stepscope::handover
