#pragma once

#include <string>
#include <vector>

#include "knowledge/catalog/catalog.h"
#include "trace/runs/read_run.h"

// The offline commands as a library: a request in, plain data out. Nothing here prints. Each call tells a Progress what
// it is doing, and throws InputError, EnvironmentError or Cancelled.
namespace stepscope::api {

// Which traces to read, and how.
struct Input {
  runs::Request request;
  std::vector<std::string> catalogs;  // The user's own files.
};

inline catalog::Catalog LoadCatalog(const Input& input) {
  return catalog::Catalog::Load({input.catalogs.begin(), input.catalogs.end()});
}

}  // namespace stepscope::api
