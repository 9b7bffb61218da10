#pragma once

#include <optional>
#include <vector>

#include "base/core/warning.h"
#include "serving/workload/shapes.h"

// Files that give each request's time, lengths and shared blocks, and no text: Mooncake's, Bailian's and BurstGPT's.
namespace stepscope::workload {

// Which of them a file is; nothing for any other, and for one that can be read only once.
std::optional<DatasetName> RecogniseReplay(const DatasetOptions& options);

// Its first `num_prompts` requests, in order of time. Throws InputError.
std::vector<Shape> ReadReplay(const DatasetOptions& options, Warnings& warnings);

}  // namespace stepscope::workload
