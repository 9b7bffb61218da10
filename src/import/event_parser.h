#pragma once

#include <string_view>

#include "import/batch.h"
#include "import/fast_parser.h"

namespace stepscope::import {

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
  FastParser fast_;
};

// Just past the last closing brace that seems to lie between two events, or 0. It is a guess: it can fall inside an
// event, which Parse then reports as unfinished.
std::size_t LastEventBoundary(std::string_view text);

// Past white space and commas.
std::size_t SkipSeparators(std::string_view text, std::size_t at);

}  // namespace stepscope::import
