#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace stepscope::otlp {

// The `partial_success` of a collector's answer, which is alike for metrics and logs. Empty for any other bytes.
struct Rejection {
  std::int64_t count = 0;
  std::string reason;
};
Rejection DecodeRejection(std::string_view answer);

}  // namespace stepscope::otlp
