#pragma once

#include <optional>
#include <vector>

#include "base/core/warning.h"
#include "serving/workload/shapes.h"

// Reads request traces, such as Mooncake's, Bailian's, BurstGPT's and Azure's. They give each request's time, lengths
// and shared blocks, but no text.
namespace stepscope::workload {

struct Replay {
  std::vector<Shape> shapes;    // In order of time.
  double seconds_per_unit = 1;  // The unit in which the file's times were read.
};

// Returns the format of a request trace, or nothing for any other file and for a pipe.
std::optional<DatasetName> RecogniseReplay(const DatasetOptions& options);

// Reads the whole file, or its first `num_prompts` requests. Throws an InputError that names the line of a bad row.
Replay ReadReplay(const DatasetOptions& options, Warnings& warnings);

}  // namespace stepscope::workload
