#pragma once

#include <memory>
#include <optional>

#include "trace/kineto/batch.h"

namespace stepscope::kineto {

// Readable bytes that a text needs after its end, and before its start.
inline constexpr std::size_t kTextPadding = 128;

// Reads well-formed events with simdjson.
class FastParser {
 public:
  FastParser();
  ~FastParser();

  // The text is events with commas between them; the bytes on either side are borrowed and put back. Returns how far
  // it got: all the way, or to the start of the first event that it could not read. Returns nothing where the text
  // cannot be indexed, which does not tell where the fault lies.
  std::optional<std::size_t> Parse(char* text, std::size_t size, Batch& batch);

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace stepscope::kineto
