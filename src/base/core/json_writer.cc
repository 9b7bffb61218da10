#include "base/core/json_writer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "base/core/text.h"

namespace stepscope {

namespace {

constexpr auto kNeedsNoEscape = [] {
  std::array<bool, 256> plain{};
  for (int c = ' '; c < 0x7f; ++c) plain[c] = c != '"' && c != '\\';
  return plain;
}();

}  // namespace

std::string JsonString(std::string_view text) {
  std::string out = "\"";
  if (std::ranges::all_of(text, [](unsigned char c) { return kNeedsNoEscape[c]; })) return out.append(text) += '"';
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
  // Most texts need no escapes, so the text is copied and checked in one pass.
  char* const start = MakeSpace(text.size() + 3);
  char* out = start;
  if (!first_) *out++ = ',';
  *out++ = '"';
  for (const char c : text) {
    if (!kNeedsNoEscape[static_cast<unsigned char>(c)]) return Literal(JsonString(text));
    *out++ = c;
  }
  *out++ = '"';
  size_ += out - start;
  first_ = false;
  return *this;
}

JsonWriter& JsonWriter::Value(const std::vector<std::pair<std::string, std::string>>& members) {
  return Object([&] {
    for (const auto& [key, value] : members) Field(key, value);
  });
}

JsonWriter& JsonWriter::Literal(std::string_view literal) {
  Separate();
  size_ += literal.copy(MakeSpace(literal.size()), literal.size());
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
