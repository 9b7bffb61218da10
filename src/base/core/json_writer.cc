#include "base/core/json_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/core/text.h"

namespace stepscope {

namespace {

bool NeedsNoEscape(std::string_view text) {
  static constexpr auto kPlain = [] {
    std::array<bool, 256> plain{};
    for (int c = ' '; c < 0x7f; ++c) plain[c] = c != '"' && c != '\\';
    return plain;
  }();
  return std::all_of(text.begin(), text.end(), [](unsigned char c) { return kPlain[c]; });
}

}  // namespace

std::string JsonString(std::string_view text) {
  std::string out = "\"";
  if (NeedsNoEscape(text)) return out.append(text) += '"';
  for (const char c : ValidUtf8(text)) {
    if (const std::size_t escape = std::string_view("\"\\\b\f\n\r\t").find(c); escape != std::string_view::npos) {
      (out += '\\') += R"("\bfnrt)"[escape];
    } else if (static_cast<unsigned char>(c) < ' ') {
      out += fmt::format("\\u{:04x}", static_cast<int>(c));
    } else {
      out += c;
    }
  }
  return out += '"';
}

JsonWriter& JsonWriter::Value(std::string_view text) {
  if (!NeedsNoEscape(text)) return Literal(JsonString(text));
  Literal("\"");
  Put(text);
  Put("\"");
  return *this;
}

JsonWriter& JsonWriter::Value(const std::vector<std::pair<std::string, std::string>>& members) {
  return Object([&] {
    for (const auto& [key, value] : members) Field(key, value);
  });
}

JsonWriter& JsonWriter::Literal(std::string_view literal) {
  Separate();
  Put(literal);
  return *this;
}

JsonWriter& JsonWriter::Integer(std::int64_t value) {
  const fmt::format_int digits(value);
  return Literal({digits.data(), digits.size()});
}

JsonWriter& JsonWriter::Real(double value) {
  if (!std::isfinite(value)) return Null();
  number_.clear();
  AppendNumber(value, number_);
  return Literal(number_);
}

}  // namespace stepscope
