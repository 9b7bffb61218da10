#pragma once

#include <string_view>

#include "trace/kineto/raw_event.h"
#include "trace/kineto/scanner.h"

namespace stepscope::kineto {

inline constexpr int kEventDepth = 1;
inline constexpr int kArgumentDepth = 2;

// Walks the event at whose opening brace the scanner stands. `read(key, value, depth)` scans each value: `value` is its
// place in `event` or `arguments`, or null for one that we do not use.
template <typename Read>
Scan ScanEvent(Scanner& scanner, RawEvent& event, RawArguments& arguments, Read read) {
  return scanner.Object([&](std::string_view key) {
    if (char next = 0; key == "args" && scanner.Peek(next) && next == '{') {
      return scanner.Object(
          [&](std::string_view argument) { return read(argument, arguments.Field(argument), kArgumentDepth); });
    }
    std::string_view* value = event.Field(key);
    if (value != nullptr && !value->empty()) return Scan::kDamaged;  // Two events run together.
    return read(key, value, kEventDepth);
  });
}

}  // namespace stepscope::kineto
