#pragma once

#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "base/core/units.h"
#include "knowledge/engines/server_traits.h"

namespace stepscope::load {

using engines::Api;

// One request's input: token ids, else messages, else text.
struct Prompt {
  std::string text;
  std::vector<int> token_ids;
  std::vector<std::pair<std::string, std::string>> messages;  // Role and content.
  int max_tokens = 1;
};

// Prompts are made as they are needed. Nothing ends the load.
using PromptSource = std::function<std::optional<Prompt>()>;

// What became of one request.
struct Record {
  std::string error;  // Empty where it succeeded.
  bool ended = false;
  int status = 0;   // HTTP; 0 where the connection failed.
  Nanos start = 0;  // From the start of the load.
  Nanos ttft = 0;
  Nanos latency = 0;
  std::vector<Nanos> itls;
  std::optional<int> input_tokens;
  std::optional<int> output_tokens;
  std::optional<int> cached_tokens;
  std::string text;  // Only where it was asked for.

  bool ok() const { return error.empty(); }
};

}  // namespace stepscope::load
