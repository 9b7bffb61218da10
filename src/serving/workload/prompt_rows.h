#pragma once

#include <vector>

#include "serving/load/request.h"
#include "serving/workload/fields.h"
#include "serving/workload/options.h"

namespace stepscope::workload {

using load::kBytesPerToken;

struct RowPrompt {
  load::Prompt prompt;
  bool is_estimated = false;  // Its max_tokens is judged from the bytes of a recorded reply.
  int default_length = 0;     // The max_tokens of a turn for which the row gave none; else 0.
  bool needs_chat = false;    // Plain text would lose a part of it.
};

// None for a row without a prompt, and many for the one object of an agentic trace. docs/reference/workloads.md has the
// forms.
std::vector<RowPrompt> PromptsOfRow(const FileRow& row, const DatasetOptions& options);

}  // namespace stepscope::workload
