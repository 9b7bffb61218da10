// The requests that ran while the profiler did, which `profile` keeps beside the traces. The profiler distorts their
// times, so they say which steps a request waited for, but nothing about the server.
#pragma once

#include <string>
#include <vector>

#include "base/core/json_fwd.h"
#include "diagnosis/latency/stored.h"

namespace stepscope::latency {

inline constexpr const char* kProfiledRequestsFile = "profiled_requests.json";

struct ProfiledLoad : StoredRequests {
  Nanos armed_ns = 0;      // Since the epoch, by the client's clock. The profiler was started after this.
  bool same_host = false;  // The server ran on the client's machine, so the two had one clock.
  int replicas = 1;        // The copies of the model that serve separate requests.
  // The client reads nothing while it starts the profiler, so a token that is timed up to this may have come earlier.
  Nanos unread_until = 0;  // It counts from the table's start.
  // For each request, whether it was still open when the recording ended. Such a request ends with its latest token.
  std::vector<bool> cut_off;
};

Json StoreProfiledLoad(const ProfiledLoad& load);

// Throws an InputError that begins with `name` if the file is damaged or of a later version.
ProfiledLoad ReadProfiledLoad(Json file, const std::string& name);

}  // namespace stepscope::latency
