#include "app/api/compare.h"

#include "base/core/error.h"

namespace stepscope::api {

Comparison Compare(const ComparisonRequest& request, Progress& progress) {
  if (request.paths.before == "-" && request.paths.after == "-") {
    throw InputError("standard input can be only one of the two runs. Give the other as a file.");
  }
  const catalog::Catalog catalog = LoadCatalog(request.input);
  Comparison comparison;
  diff::Both<diff::Run> both;
  for (const int side : {0, 1}) {
    runs::Request reading = request.input.request;
    reading.paths = {request.paths[side]};
    both[side] = runs::ReadRun(reading, catalog, progress, diff::MakeDigest);
    comparison.files.insert(comparison.files.end(), both[side].files.begin(), both[side].files.end());
  }
  comparison.result = diff::Compare(both.before, both.after, request.options);
  return comparison;
}

}  // namespace stepscope::api
