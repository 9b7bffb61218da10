#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/core/json.h"
#include "base/core/units.h"
#include "diagnosis/requests/record.h"
#include "knowledge/engines/server_traits.h"

namespace stepscope::load {

using engines::Api;
using requests::Record;

// There is no tokenizer, so the length of a text is estimated with this ratio.
inline constexpr int kBytesPerToken = 4;

// A later turn of a conversation, which is sent after the previous reply has ended.
struct Turn {
  Json messages;
  int max_tokens = 1;
  Nanos delay = 0;
  Nanos due = 0;  // In a replay, the earliest time to send it, counted from the start of the load.
};

// The input of one request. The chat route sends `messages` if there are any, and the other routes send `token_ids` if
// there are any. Otherwise `text` is sent.
struct Prompt {
  std::string text;
  std::vector<int> token_ids;
  Json messages;  // In the format of OpenAI's chat route, or null.
  int max_tokens = 1;
  Json fields;  // Extra fields of the request body, or null.
  std::vector<std::string> headers;
  std::string adapter;       // The name of a LoRA adapter.
  std::optional<Nanos> due;  // In a replay, when to send it, counted from the start of the load.
  std::vector<Turn> later_turns;
  std::string cache_salt;  // If the engine supports salts, only requests with the same salt share cached prefixes.
};

// Produces prompts on demand. An empty result ends the load.
using PromptSource = std::function<std::optional<Prompt>()>;

// Joins the text of the messages, for a route that does not take messages.
std::string TextOf(const Json& messages);
// Returns a list that holds one message.
Json OneMessage(const char* role, const std::string& content);

}  // namespace stepscope::load
