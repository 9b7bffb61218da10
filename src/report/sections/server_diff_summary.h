#pragma once

#include <string>

#include "diagnosis/server_diff/comparison.h"

namespace stepscope::sections {

// Each returns one sentence on how the decode steps changed. The second also says whether a server crashed.
std::string SummariseChange(const server_diff::ServerChange& server);
std::string SummariseChange(const server_diff::Comparison& comparison);

}  // namespace stepscope::sections
