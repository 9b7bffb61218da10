#pragma once

#include <string>
#include <vector>

#include "app/api/evidence_files.h"
#include "diagnosis/latency/profiled.h"
#include "trace/runs/run.h"

namespace stepscope::api {

struct ProfiledRequests {
  std::string path;                 // As the user knows it.
  std::vector<std::size_t> traces;  // The indices of the traces in its folder.
  latency::ProfiledLoad load;
};

// Reads the requests that `profile` kept beside the traces. A file that cannot be read gives a warning.
std::vector<ProfiledRequests> ReadProfiledRequests(const std::vector<runs::Identity>& traces,
                                                   const SortedInputs& inputs, const runs::Archives& archives,
                                                   Warnings& warnings);

}  // namespace stepscope::api
