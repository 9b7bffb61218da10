// Writes a benchmark's result for programs to read, under the field names of SGLang's and vLLM's clients. The functions
// that write files throw EnvironmentError.
#pragma once

#include <filesystem>

#include "serving/bench/bench_result.h"

namespace stepscope::bench {

Json ToJson(const BenchRun& run);
// A single run's fields are at the top level. A sweep's are in `runs`.
Json ToJson(const BenchResult& result);

// Appends a line to a JSONL file.
void AppendRun(const std::filesystem::path& file, const BenchRun& run);

// Appends a row to a CSV file, with a column for each field that is not a list or an object. If `first_choice` exists
// and is not a table of benchmark runs, a numbered file beside it is used. Returns the file that was written.
std::filesystem::path AppendRow(const std::filesystem::path& first_choice, const BenchRun& run);

// Returns the file for --save-result, and creates its folder.
std::filesystem::path SavedResultPath(const SavedResult& saved, const BenchRun& run);
// Writes the run's fields, and repeats under vLLM's names those that its client names differently.
void SaveAsVllm(const std::filesystem::path& file, const SavedResult& saved, const BenchRun& run, bool append);

}  // namespace stepscope::bench
