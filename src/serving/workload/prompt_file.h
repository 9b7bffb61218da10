#pragma once

#include <cstdint>
#include <vector>

#include "base/core/warning.h"
#include "serving/load/request.h"
#include "serving/workload/options.h"

namespace stepscope::workload {

// A file of prompts. It is read once for their sizes, and again for those that are chosen, so that a large one takes
// little memory.
class PromptFile {
 public:
  // Throws InputError.
  PromptFile(DatasetOptions options, Warnings& warnings);

  std::size_t size() const { return entries_.size(); }
  bool needs_chat() const { return needs_chat_; }
  // At most `most` of those that seem to fit the context, in the order of sending. 0 is no limit of context.
  std::vector<load::Prompt> Choose(std::size_t most, int context, Warnings& warnings) const;

 private:
  struct Entry {
    std::uint32_t row = 0, within_row = 0;
    std::int64_t tokens = 0;  // In and out, judged on the high side.
  };

  DatasetOptions options_;
  std::vector<Entry> entries_;
  std::vector<std::string> kept_rows_;  // Of a pipe, which cannot be read again.
  bool needs_chat_ = false;
};

}  // namespace stepscope::workload
