#pragma once

#include <string>
#include <vector>

#include "knowledge/catalog/catalog.h"
#include "trace/runs/read_run.h"

// The commands as a library: each call takes a request and returns plain data, and none prints. A call reports what it
// is doing to a Progress, and may throw InputError, EnvironmentError or Cancelled.
namespace stepscope::api {

// Says which files to read, and how.
struct Input {
  runs::Request request;
  std::vector<std::string> catalogs;  // Paths of the user's own catalogue files.
};

inline catalog::Catalog LoadCatalog(const Input& input) {
  return catalog::Catalog::Load({input.catalogs.begin(), input.catalogs.end()});
}

}  // namespace stepscope::api
