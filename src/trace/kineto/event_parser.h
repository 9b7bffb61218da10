#pragma once

#include <string_view>

#include "trace/kineto/batch.h"
#include "trace/kineto/fast_parser.h"

namespace stepscope::kineto {

struct ParseEnd {
  std::size_t consumed = 0;  // The rest is an unfinished event or, once closed, what follows the array.
  bool closed = false;       // The array of events ended.
};

// Reads a stretch of the event array: with simdjson wherever it can, and with the tolerant scanner only for the
// events that simdjson rejects.
class EventParser {
 public:
  // The text starts between two events and has kTextPadding on both sides. `last`: no more text follows.
  ParseEnd Parse(char* text, std::size_t size, bool last, Batch& batch);

 private:
  // Returns how much simdjson read from the start of the text; 0 leaves the next event to the scanner.
  std::size_t ReadQuickly(char* data, std::size_t size, Batch& batch);

  FastParser fast_;
  std::size_t window_ = 0;  // How much it is given at a time.
};

// Just past the last closing brace that seems to lie between two events, or 0. It is a guess: it can fall inside an
// event, which Parse then reports as unfinished.
std::size_t LastEventBoundary(std::string_view text);

}  // namespace stepscope::kineto
