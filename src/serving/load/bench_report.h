#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/core/json.h"
#include "base/render/document.h"
#include "serving/load/benchmark.h"

namespace stepscope::load {

// One run's fields stand at the top level; a sweep's are in `runs`.
Json ToJson(const BenchResult& result);
render::Document ToDocument(const BenchResult& result);

// A row for each run, and a column for each field that is not a list or an object.
std::string ToCsv(const std::vector<Json>& runs);
// Adds a line to a JSONL file. Throws EnvironmentError.
void AppendRun(const std::filesystem::path& file, const Json& run);

}  // namespace stepscope::load
