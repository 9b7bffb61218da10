#pragma once

#include <vector>

#include "serving/load/request.h"
#include "serving/workload/fields.h"
#include "serving/workload/options.h"

namespace stepscope::workload {

struct RowPrompt {
  load::Prompt prompt;
  bool is_estimated = false;  // max_tokens was estimated from the size of a recorded reply.
  int default_length = 0;     // The max_tokens that was assumed for a turn without one, or 0.
  bool needs_chat = false;    // Plain text would lose part of the prompt.
};

// Returns no prompt for a row without one, and many for the single object of an agentic trace.
// docs/reference/workloads.md lists the formats.
std::vector<RowPrompt> PromptsOfRow(const FileRow& row, const DatasetOptions& options);

}  // namespace stepscope::workload
