#pragma once

#include "app/api/input.h"
#include "base/core/progress.h"
#include "report/exporter/exporter.h"

namespace stepscope::api {

// Writes the input's traces and requests to the file that `options` names.
exporter::Summary Export(const Input& input, const exporter::Options& options, Progress& progress);

}  // namespace stepscope::api
