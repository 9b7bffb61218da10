#pragma once

#include "app/api/input.h"
#include "base/core/progress.h"
#include "report/exporter/exporter.h"

namespace stepscope::api {

// Writes the file that `options` names.
inline exporter::Summary Export(const Input& input, const exporter::Options& options, Progress& progress) {
  return exporter::Export(input.request, LoadCatalog(input), options, progress);
}

}  // namespace stepscope::api
