#pragma once

#include <string>
#include <vector>

#include "analysis/diff/diff.h"
#include "app/api/input.h"
#include "base/core/progress.h"

namespace stepscope::api {

struct ComparisonRequest {
  diff::Both<std::string> paths;
  diff::Both<std::vector<std::string>> more_paths;  // Further runs of each side.
  Input input;                                      // How both are read. Its own paths are not used.
  diff::Options options;
};

// What `diff` reports.
diff::Result Compare(const ComparisonRequest& request, Progress& progress);

}  // namespace stepscope::api
