#pragma once

#include <string>

#include "base/core/progress.h"
#include "serving/accuracy/evaluation.h"

namespace stepscope::api {

struct AccuracyRequest {
  server::Connection connection;
  std::string backend;  // Empty for the engine's default route.
  accuracy::EvaluationOptions options;
};

// Returns what `accuracy` reports. A score below the minimum is not an error; see EvaluationResult::Passed().
accuracy::EvaluationResult CheckAccuracy(const AccuracyRequest& request, Progress& progress);

}  // namespace stepscope::api
