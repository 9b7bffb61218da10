#pragma once

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "base/core/json.h"
#include "base/core/units.h"
#include "knowledge/engines/server_traits.h"

namespace stepscope::load {

using engines::Api;

// Without a tokenizer, this is how the length of a text is judged.
inline constexpr int kBytesPerToken = 4;

// What a conversation adds once the reply before it has ended.
struct Turn {
  Json messages;
  int max_tokens = 1;
  Nanos delay = 0;
  Nanos due = 0;  // In a replay, it is not sent before this time from the start of the load.
};

// One request's input: token ids, else messages on the chat route, else text.
struct Prompt {
  std::string text;
  std::vector<int> token_ids;
  Json messages;  // As OpenAI's chat route takes them; null where there are none.
  int max_tokens = 1;
  Json fields;  // More of the request's body; null where there are none.
  std::vector<std::string> headers;
  std::string adapter;       // A LoRA's name.
  std::optional<Nanos> due;  // In a replay, from the start of the load.
  std::vector<Turn> later_turns;
  std::string cache_salt;  // Where the engine takes one, only requests with the same salt share cached prefixes.
};

// Prompts are made as they are needed. Nothing ends the load.
using PromptSource = std::function<std::optional<Prompt>()>;

// The text of a list of messages, for a route that takes none.
std::string TextOf(const Json& messages);
// A list of one.
Json OneMessage(const char* role, const std::string& content);

// What became of one request.
struct Record {
  std::string error;  // Empty where it succeeded.
  bool ended = false;
  int status = 0;   // HTTP; 0 where the connection failed.
  Nanos start = 0;  // From the start of the load.
  Nanos ttft = 0;
  Nanos latency = 0;
  std::vector<Nanos> itls;  // One for each token after the first chunk's.
  std::optional<int> input_tokens;
  std::optional<int> output_tokens;
  std::optional<int> cached_tokens;
  std::string text;        // Only where it was asked for.
  int first_tokens = 1;    // In the first chunk.
  Nanos longest_gap = 0;   // Between two chunks with tokens.
  std::size_t prompt = 0;  // Its place in the source.
  int turn = 0;
  // Before `start`, and in no latency: it was due and had no slot; then it had one and we were late.
  Nanos slot_wait = 0, lateness = 0;
  bool is_our_fault = false;  // It failed for want of a descriptor on this machine.
  bool is_refused = false;    // The connection could not be made.

  bool ok() const { return error.empty(); }
  Nanos due() const { return start - lateness - slot_wait; }
};

}  // namespace stepscope::load
