#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace stepscope {

// Returns the text as a quoted JSON string. Invalid UTF-8 is replaced.
std::string JsonString(std::string_view text);

// Writes JSON without building a tree, which for 5,000 series would take tens of milliseconds and megabytes.
class JsonWriter {
 public:
  JsonWriter& Key(std::string_view key) {
    Value(key);
    Put(':');
    first_ = true;
    return *this;
  }

  // Invalid UTF-8 is replaced. An empty optional, or a number that is not finite, is written as null.
  JsonWriter& Value(std::string_view text);
  JsonWriter& Value(const std::vector<std::pair<std::string, std::string>>& members);
  JsonWriter& Null() { return Literal("null"); }
  template <typename T>
    requires std::is_arithmetic_v<T>
  JsonWriter& Value(T value) {
    if constexpr (std::is_same_v<T, bool>) return Literal(value ? "true" : "false");
    if constexpr (std::is_integral_v<T>) return Integer(static_cast<std::int64_t>(value));
    return Real(static_cast<double>(value));
  }
  template <typename T>
  JsonWriter& Value(const std::optional<T>& value) {
    return value ? Value(*value) : Null();
  }

  template <typename T>
  JsonWriter& Field(std::string_view key, const T& value) {
    return Key(key).Value(value);
  }
  // Writes null if the text is empty.
  JsonWriter& FieldOrNull(std::string_view key, std::string_view text) {
    return text.empty() ? Key(key).Null() : Field(key, text);
  }

  template <typename WriteFields>
  JsonWriter& Object(const WriteFields& write) {
    return Nest('{', write, '}');
  }
  template <typename WriteValues>
  JsonWriter& Array(const WriteValues& write) {
    return Nest('[', write, ']');
  }
  template <typename Range>
  JsonWriter& Values(const Range& values) {
    return Array([&] {
      for (const auto& value : values) Value(value);
    });
  }
  // Writes an array with one object for each item.
  template <typename Range, typename WriteFields>
  JsonWriter& Objects(const Range& items, const WriteFields& write) {
    return Array([&] {
      for (const auto& item : items) Object([&] { write(item); });
    });
  }

  void Reserve(std::size_t bytes) { text_.reserve(bytes); }
  std::string Finish() {
    text_.resize(size_);
    return std::move(text_);
  }

 private:
  // Returns where the next bytes go. This is faster than std::string's append, which is not inlined.
  char* MakeSpace(std::size_t bytes) {
    constexpr std::size_t kGrowth = 4096;
    if (size_ + bytes > text_.size()) text_.resize(size_ + bytes + kGrowth);
    return &text_[size_];
  }
  void Put(char byte) {
    *MakeSpace(1) = byte;
    ++size_;
  }
  void Separate() {
    if (!first_) Put(',');
    first_ = false;
  }
  template <typename Write>
  JsonWriter& Nest(char open, const Write& write, char close) {
    Separate();
    Put(open);
    first_ = true;
    write();
    Put(close);
    first_ = false;
    return *this;
  }
  JsonWriter& Literal(std::string_view literal);
  JsonWriter& Integer(std::int64_t value);
  JsonWriter& Real(double value);

  std::string text_;  // Only its first `size_` bytes have been written.
  std::size_t size_ = 0;
  std::string number_;
  bool first_ = true;  // The next value needs no comma before it.
};

}  // namespace stepscope
