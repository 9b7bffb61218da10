#include "base/core/json_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/core/text.h"

namespace stepscope {

void AppendJsonString(std::string_view text, std::string& out) {
  static constexpr auto kPlain = [] {
    std::array<bool, 256> plain{};
    for (int c = ' '; c < 0x7f; ++c) plain[c] = c != '"' && c != '\\';
    return plain;
  }();
  out += '"';
  if (std::all_of(text.begin(), text.end(), [](unsigned char c) { return kPlain[c]; })) {
    out += text;
  } else {
    for (const char c : ValidUtf8(text)) {
      if (const std::size_t escape = std::string_view("\"\\\b\f\n\r\t").find(c); escape != std::string_view::npos) {
        (out += '\\') += R"("\bfnrt)"[escape];
      } else if (static_cast<unsigned char>(c) < ' ') {
        out += fmt::format("\\u{:04x}", static_cast<int>(c));
      } else {
        out += c;
      }
    }
  }
  out += '"';
}

std::string JsonString(std::string_view text) {
  std::string quoted;
  AppendJsonString(text, quoted);
  return quoted;
}

JsonWriter& JsonWriter::Value(std::string_view text) {
  Separate();
  AppendJsonString(text, text_);
  return *this;
}

JsonWriter& JsonWriter::Value(const std::vector<std::pair<std::string, std::string>>& members) {
  return Object([&] {
    for (const auto& [key, value] : members) Field(key, value);
  });
}

JsonWriter& JsonWriter::Literal(std::string_view literal) {
  Separate();
  text_ += literal;
  return *this;
}

JsonWriter& JsonWriter::Integer(std::int64_t value) {
  const fmt::format_int digits(value);
  return Literal({digits.data(), digits.size()});
}

JsonWriter& JsonWriter::Real(double value) {
  if (!std::isfinite(value)) return Null();
  Separate();
  AppendNumber(value, text_);
  return *this;
}

}  // namespace stepscope
