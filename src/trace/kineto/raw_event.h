#pragma once

#include <cstdint>
#include <string_view>

namespace stepscope::kineto {

enum class EventKind : std::uint8_t { kIgnored, kFrame, kOperator, kAnnotation, kCall, kKernel, kMemcpy, kMemset };

// From the "cat" value, quotes included. GPU work is a list of allowed categories: others also carry a stream.
EventKind KindOfCategory(std::string_view token);

// The values that we use, as they stand in the text, quotes included.
struct RawEvent {
  std::string_view ph, cat, name, pid, tid, ts, dur;

  // Where the value of a key belongs, or nullptr. `key` has no quotes.
  std::string_view* Field(std::string_view key);

  // A quote and a brace inside a name can close the object early.
  bool EndsAtItsName() const { return ts.empty() && pid.empty() && !name.empty() && !cat.empty(); }
};

struct RawArguments {
  std::string_view correlation, external_id, stream, device, bytes, kernel;
  std::string_view dims, types, values;
  std::string_view collective, group, group_description, group_ranks, element_type, elements_in, elements_out;

  // `key` has no quotes.
  std::string_view* Field(std::string_view key);
};

}  // namespace stepscope::kineto
