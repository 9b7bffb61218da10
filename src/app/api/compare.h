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
  Input input;                                      // How both sides are read. Its own paths are ignored.
  diff::Options options;
};

// Returns whether the two paths hold benchmark results rather than traces. Throws InputError if only one does.
bool AreResults(const diff::Both<std::string>& paths);

// These return what `diff` reports for traces and for benchmark results.
diff::Result Compare(const ComparisonRequest& request, Progress& progress);
results::Comparison CompareResults(const ComparisonRequest& request);

}  // namespace stepscope::api
