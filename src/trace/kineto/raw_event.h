#pragma once

#include <cstdint>
#include <string_view>

#include "trace/kineto/scanner.h"

namespace stepscope::kineto {

enum class EventKind : std::uint8_t { kIgnored, kFrame, kOperator, kAnnotation, kCall, kKernel, kMemcpy, kMemset };

// Classifies a raw "cat" value. GPU work is recognised by category, because other events also carry a stream.
EventKind KindOfCategory(std::string_view token);

// The values that we use, as raw JSON with any quotes.
struct RawEvent {
  std::string_view ph, cat, name, pid, tid, ts, dur;

  // Returns the member for an unquoted key, or null.
  std::string_view* Field(std::string_view key);

  // A quote and a brace inside a name can close the object early.
  bool EndsAtItsName() const { return ts.empty() && pid.empty() && !name.empty() && !cat.empty(); }
};

struct RawArguments {
  std::string_view correlation, external_id, stream, device, bytes, kernel;
  std::string_view dims, types, values;
  std::string_view collective, group, group_description, group_ranks, element_type, elements_in, elements_out;

  std::string_view* Field(std::string_view key);
};

inline constexpr int kEventDepth = 1, kArgumentDepth = 2;

// Scans the event at whose opening brace the scanner stands. `read(key, value, depth)` must scan each value. `value`
// points to its member of `event` or `arguments`, or is null if we do not use it.
template <typename Read>
Scan ScanEvent(Scanner& scanner, RawEvent& event, RawArguments& arguments, Read read) {
  return scanner.Object([&](std::string_view key) {
    if (char next = 0; key == "args" && scanner.Peek(next) && next == '{') {
      return scanner.Object(
          [&](std::string_view argument) { return read(argument, arguments.Field(argument), kArgumentDepth); });
    }
    std::string_view* value = event.Field(key);
    if (value != nullptr && !value->empty()) return Scan::kDamaged;  // A repeated key means that two events overlap.
    return read(key, value, kEventDepth);
  });
}

}  // namespace stepscope::kineto
