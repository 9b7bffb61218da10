#pragma once

#include <cstdint>
#include <vector>

#include "serving/load/request.h"

namespace stepscope::load {

// One event of a stream that may have carried tokens.
struct Chunk {
  Nanos time = 0;
  int total = -1;  // The server's token count so far, or -1 if the event has none.
  int listed = 0;  // The number of token ids or log probabilities in the event.
  // kEmpty has the form of a token but no text, such as a special token or one that a parser holds back. kLast is the
  // same with a finish reason. kCount has nothing but `total`.
  enum class Kind : std::uint8_t { kOutput, kEmpty, kLast, kCount } kind = Kind::kOutput;
};

// Works out how many tokens each chunk carried, and sets the record's TTFT, ITLs and pauses. Returns false if none
// carried any.
//
// A running token count is used if the server sends one, and otherwise the token ids or log probabilities that a chunk
// lists. Failing both, `record.output_tokens` is spread evenly over the chunks. A gap before k tokens counts as k gaps.
bool TimeTokens(const std::vector<Chunk>& chunks, Record& record);

}  // namespace stepscope::load
