#include "monitor/otlp/rejection.h"

#include <algorithm>
#include <protozero/pbf_reader.hpp>

namespace stepscope::otlp {

Rejection DecodeRejection(std::string_view answer) try {
  using enum protozero::pbf_wire_type;
  constexpr std::size_t kMaxReasonBytes = 2000;
  protozero::pbf_reader response(answer.data(), answer.size());
  if (!response.next(1, length_delimited)) return {};
  Rejection rejection;
  if (auto partial = protozero::pbf_reader(response).get_message(); partial.next(1, varint))
    rejection.count = std::max<std::int64_t>(0, partial.get_int64());
  if (auto partial = response.get_message(); partial.next(2, length_delimited)) rejection.reason = partial.get_string();
  // A long reason is dropped rather than shortened, because half a key would escape redaction.
  if (rejection.reason.size() > kMaxReasonBytes) rejection.reason.clear();
  return rejection;
} catch (const protozero::exception&) {
  return {};
}

}  // namespace stepscope::otlp
