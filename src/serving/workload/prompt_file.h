#pragma once

#include <cstdint>
#include <vector>

#include "base/core/warning.h"
#include "serving/load/request.h"
#include "serving/workload/options.h"

namespace stepscope::workload {

// A file of prompts. It is read once for the prompts' sizes and again for the chosen ones, so that a large file needs
// little memory.
class PromptFile {
 public:
  // Throws InputError.
  PromptFile(DatasetOptions options, Warnings& warnings);

  std::size_t size() const { return entries_.size(); }
  bool needs_chat() const { return needs_chat_; }
  // Returns up to `limit` prompts that seem to fit the context, in order of sending. A context of 0 is unlimited.
  std::vector<load::Prompt> Choose(std::size_t limit, int context, Warnings& warnings) const;

 private:
  struct Entry {
    std::uint32_t row = 0, within_row = 0;
    std::int64_t tokens = 0;  // A high estimate of its input and output.
  };

  DatasetOptions options_;
  std::vector<Entry> entries_;
  std::vector<std::string> kept_rows_;  // The rows of a pipe, which cannot be read again.
  bool needs_chat_ = false;
};

}  // namespace stepscope::workload
