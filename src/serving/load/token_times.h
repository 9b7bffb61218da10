#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "serving/load/request.h"

namespace stepscope::load {

// An event of a stream that may have brought tokens.
struct Chunk {
  Nanos time = 0;
  int total = -1;  // The server's count of tokens so far, where the event gives one.
  int listed = 0;  // How many token ids or log probabilities it holds.
  // kEmpty: it has the form of a token with no text, as has a special token or one that a parser holds back.
  // kLast: the same with a reason for finishing. kCount: it has nothing but `total`.
  enum class Kind : std::uint8_t { kOutput, kEmpty, kLast, kCount } kind = Kind::kOutput;
};

// Decides which chunks brought how many of `record.output_tokens`, and sets the record's TTFT and gaps. False where
// none brought any.
bool TimeTokens(const std::vector<Chunk>& chunks, Record& record);

}  // namespace stepscope::load
