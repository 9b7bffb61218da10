#pragma once

#include <cstdint>
#include <vector>

#include "serving/load/request.h"

namespace stepscope::workload {

// Estimates how many input tokens the first turns of a run have in common with earlier ones, from the bytes with which
// their prompts begin. A prompt that is sent again because the file is short shares nothing with itself.
std::int64_t TokensSharedInFile(const std::vector<load::Prompt>& prompts, const std::vector<load::Record>& records,
                                bool has_chat_template);

}  // namespace stepscope::workload
