#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace stepscope::otlp {

// The `partial_success` field of a collector's response, which has the same layout for metrics and logs.
struct Rejection {
  std::int64_t count = 0;
  std::string reason;
};
// Returns an empty Rejection for bytes that are not such a response.
Rejection DecodeRejection(std::string_view answer);

}  // namespace stepscope::otlp
