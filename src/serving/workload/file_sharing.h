#pragma once

#include <cstdint>
#include <vector>

#include "serving/load/request.h"

namespace stepscope::workload {

// Estimates how many input tokens the first turns of a run share with earlier ones, from the common leading bytes of
// their prompts. A prompt that is repeated because the file is short does not count, since it has a new cache salt.
std::int64_t TokensSharedInFile(const std::vector<load::Prompt>& prompts, const std::vector<requests::Record>& records,
                                bool has_chat_template);

}  // namespace stepscope::workload
