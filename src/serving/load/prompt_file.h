#pragma once

#include <filesystem>
#include <vector>

#include "serving/load/request.h"

namespace stepscope::load {

// Without a tokenizer, this is how the length of a file's text is judged.
inline constexpr int kBytesPerToken = 4;

struct PromptFile {
  std::vector<Prompt> prompts;  // Each has text; max_tokens is 0 where the file gives none.
  int estimated_lengths = 0;    // How many have max_tokens judged from the bytes of a recorded reply.
  int skipped_rows = 0;
};

// Reads a JSON array or JSON lines. A row has ShareGPT's `conversations`, OpenAI's `messages`, or a `prompt`, `text` or
// `question`, and perhaps `output_len` or `max_tokens`. Throws InputError.
PromptFile ReadPromptFile(const std::filesystem::path& path);

}  // namespace stepscope::load
