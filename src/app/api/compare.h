#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analysis/diff/diff.h"
#include "app/api/input.h"
#include "base/core/progress.h"
#include "diagnosis/results/comparison.h"
#include "diagnosis/server_diff/comparison.h"

namespace stepscope::api {

struct ComparisonRequest {
  diff::Both<std::string> paths;
  diff::Both<std::vector<std::string>> more_paths;  // Further runs of each side.
  Input input;                                      // How both sides are read. Its own paths are ignored.
  diff::Options options;
};

enum class ComparedInput : std::uint8_t { kTraces, kResults, kServers };

// Returns what the two paths hold. Throws InputError if they hold different kinds of input.
ComparedInput FindComparedInput(const diff::Both<std::string>& paths);

// These return what `diff` reports for traces, for benchmark results, and for servers' logs, metrics and histories.
diff::Result Compare(const ComparisonRequest& request, Progress& progress);
results::Comparison CompareResults(const ComparisonRequest& request);
server_diff::Comparison CompareServers(const ComparisonRequest& request, Progress& progress);

}  // namespace stepscope::api
