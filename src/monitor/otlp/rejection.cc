#include "monitor/otlp/rejection.h"

#include <algorithm>
#include <optional>

namespace stepscope::otlp {
namespace {

std::optional<std::uint64_t> TakeVarint(std::string_view& bytes) {
  std::uint64_t value = 0;
  for (int shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
    const auto byte = static_cast<std::uint8_t>(bytes.front());
    bytes.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
  return std::nullopt;
}

struct WireField {
  std::uint64_t number = 0;  // Its value, or its length.
  std::string_view bytes;
};

// The answers have only varints and lengths, so the search ends at any other type.
WireField FindWireField(std::string_view message, std::uint64_t wanted) {
  while (const auto key = TakeVarint(message)) {
    const auto number = TakeVarint(message);
    const bool has_length = *key % 8 == 2;
    if (!number || (*key % 8 != 0 && !has_length) || (has_length && *number > message.size())) break;
    const WireField field{*number, message.substr(0, has_length ? *number : 0)};
    if (*key / 8 == wanted) return field;
    message.remove_prefix(field.bytes.size());
  }
  return {};
}

}  // namespace

Rejection DecodeRejection(std::string_view answer) {
  constexpr std::size_t kLongestReason = 2000;  // One that was cut could hold half a key.
  const std::string_view partial = FindWireField(answer, 1).bytes;
  const std::string_view reason = FindWireField(partial, 2).bytes;
  return {std::max<std::int64_t>(0, static_cast<std::int64_t>(FindWireField(partial, 1).number)),
          std::string(reason.size() > kLongestReason ? "" : reason)};
}

}  // namespace stepscope::otlp
