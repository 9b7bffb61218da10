#pragma once

#include <string_view>

#include "trace/kineto/batch.h"
#include "trace/kineto/layouts.h"
#include "trace/kineto/scanner.h"

namespace stepscope::kineto {

struct ParseEnd {
  std::size_t consumed = 0;  // The rest is an unfinished event or, if `closed`, the text after the array.
  bool closed = false;       // The array of events ended.
};

// Parses part of the event array, using the cached layouts where they fit and the tolerant parser elsewhere. The text
// must start between two events and be followed by kTextPadding bytes. `last` says that no more text follows.
ParseEnd ParseEvents(std::string_view text, bool last, Layouts& layouts, Batch& batch);

// Returns the position after the last closing brace that seems to end an event, or 0. A wrong guess falls inside an
// event, which ParseEvents() then reports as unfinished.
std::size_t LastEventBoundary(std::string_view text);

// Reads the events that no layout fits. It tries each event as it is, then allowing stray quotes in its name, and then
// allowing them in its arguments. If all three fail, it skips to the next complete event.
class TolerantParser {
 public:
  // `last` says that no more text follows.
  TolerantParser(std::string_view text, bool last, Batch& batch);

  // Moves `at` past one event, or past damage. Returns false and changes nothing if the text ends first. Throws
  // LimitExceeded.
  bool Advance(std::size_t& at);

 private:
  struct ParsedEvent {
    RawEvent event;
    RawArguments arguments;
    bool repaired = false;
    std::size_t end = 0;
  };

  Scan Read(std::size_t at, ParsedEvent& parsed);
  bool SkipDamage(std::size_t& at);

  std::string_view text_;
  bool last_;
  Batch& batch_;
  // How many more bytes failed attempts may scan. Each attempt starts afresh, so without a limit the time could be
  // quadratic.
  std::int64_t allowance_;
};

}  // namespace stepscope::kineto
