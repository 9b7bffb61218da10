#pragma once

#include <string>
#include <vector>

#include "analysis/diff/diff.h"
#include "app/api/input.h"
#include "base/core/progress.h"
#include "diagnosis/results/comparison.h"

namespace stepscope::api {

struct ComparisonRequest {
  diff::Both<std::string> paths;
  diff::Both<std::vector<std::string>> more_paths;  // Further runs of each side.
  Input input;                                      // How both are read. Its own paths are not used.
  diff::Options options;
};

// Whether the two paths hold benchmark results rather than traces. Throws InputError where only one does.
bool AreResults(const diff::Both<std::string>& paths);

// What `diff` reports for traces, and for results.
diff::Result Compare(const ComparisonRequest& request, Progress& progress);
results::Comparison CompareResults(const ComparisonRequest& request);

}  // namespace stepscope::api
