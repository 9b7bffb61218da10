#pragma once

#include <optional>
#include <vector>

#include "base/core/warning.h"
#include "serving/workload/shapes.h"

// Files that give each request's time, lengths and shared blocks, and no text, such as Mooncake's, Bailian's,
// BurstGPT's and Azure's.
namespace stepscope::workload {

struct Replay {
  std::vector<Shape> shapes;    // In order of time.
  double seconds_per_unit = 1;  // As the file's times were read.
};

// Which of them a file is; nothing for any other, and for one that can be read only once.
std::optional<DatasetName> RecogniseReplay(const DatasetOptions& options);

// The whole file, or its first `num_prompts` requests. Throws InputError, naming the line of a bad row.
Replay ReadReplay(const DatasetOptions& options, Warnings& warnings);

}  // namespace stepscope::workload
