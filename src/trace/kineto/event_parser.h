#pragma once

#include <string_view>

#include "trace/kineto/batch.h"
#include "trace/kineto/layouts.h"

namespace stepscope::kineto {

struct ParseEnd {
  std::size_t consumed = 0;  // The rest is an unfinished event or, once closed, what follows the array.
  bool closed = false;       // The array of events ended.
};

// Reads a stretch of the event array: by its known layouts, and with the tolerant parser only where none can be made.
class EventParser {
 public:
  // The text starts between two events and has kTextPadding after it. `last`: no more text follows.
  ParseEnd Parse(std::string_view text, bool last, Batch& batch);

 private:
  Layouts layouts_;
};

// Just past the last closing brace that seems to lie between two events, or 0. It is a guess: it can fall inside an
// event, which Parse then reports as unfinished.
std::size_t LastEventBoundary(std::string_view text);

}  // namespace stepscope::kineto
