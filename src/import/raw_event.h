#pragma once

#include <cstdint>
#include <string_view>

namespace stepscope::import {

enum class EventKind : std::uint8_t { kIgnored, kFrame, kOperator, kAnnotation, kCall, kKernel, kMemcpy, kMemset };

// From the "cat" value, quotes included. GPU work is a list of allowed categories: others also carry a stream.
EventKind KindOfCategory(std::string_view token);

// The values that we use, as they stand in the text, quotes included. Both parsers fill this.
struct RawEvent {
  std::string_view ph, cat, name, pid, tid, ts, dur;

  // Where the value of a key belongs, or nullptr. `key` points just past the opening quote, into a text that goes on
  // for at least five bytes.
  std::string_view* Field(const char* key) {
    const auto is = [key](std::string_view quoted) { return std::string_view(key, quoted.size()) == quoted; };
    if (is("ph\"")) return &ph;
    if (is("cat\"")) return &cat;
    if (is("name\"")) return &name;
    if (is("pid\"")) return &pid;
    if (is("tid\"")) return &tid;
    if (is("ts\"")) return &ts;
    return is("dur\"") ? &dur : nullptr;
  }
};

struct RawArguments {
  std::string_view correlation, external_id, stream, device, bytes, kernel;
  std::string_view dims, types, values;
  std::string_view collective, group, group_description, group_ranks, element_type, elements_in, elements_out;

  // `key` has no quotes.
  std::string_view* Field(std::string_view key);
};

}  // namespace stepscope::import
