// A benchmark's result for programs to read, under the field names of SGLang's client.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "base/core/json.h"
#include "serving/bench/bench_result.h"

namespace stepscope::bench {

// The fields that all three formats have, in their order.
Json ToJson(const BenchRun& run);
// One run's fields stand at the top level; a sweep's are in `runs`.
Json ToJson(const BenchResult& result);
// Adds a row to a CSV file, with a column for each field that is not a list or an object. A file that we wrote
// keeps its columns; beside any other, it takes a numbered name. Returns the file.
std::filesystem::path AppendRow(const std::filesystem::path& first_choice, const BenchRun& run);
// Adds a line to a JSONL file. Throws EnvironmentError.
void AppendRun(const std::filesystem::path& file, const BenchRun& run);

}  // namespace stepscope::bench
