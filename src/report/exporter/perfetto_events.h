#pragma once

#include <charconv>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>

#include "base/core/units.h"

namespace stepscope::exporter {

// Buffers the text of the array of events.
class EventList {
 public:
  explicit EventList(const std::function<void(std::string_view)>& write) : write_(write) {}

  void Begin(std::string_view head) {
    if (text_.size() >= kPieceBytes) Flush();
    Append(std::exchange(empty_, false) ? "\n" : ",\n");
    Append(head);
  }
  void Append(std::string_view text) { text_ += text; }
  void Append(std::string_view key, std::int64_t number, int base = 10) {
    char digits[24];
    text_.append(key).append(digits, std::to_chars(digits, std::end(digits), number, base).ptr);
  }
  // Writes from the integer's digits, so that no nanosecond is lost. The time must not be negative.
  void AppendMicroseconds(std::string_view key, Nanos time) {
    Append(key, time / 1000);
    const char fraction[] = {'.', static_cast<char>('0' + time / 100 % 10), static_cast<char>('0' + time / 10 % 10),
                             static_cast<char>('0' + time % 10)};
    text_.append(fraction, sizeof fraction);
  }
  void Flush() {
    write_(text_);
    text_.clear();
  }

 private:
  static constexpr std::size_t kPieceBytes = 256 << 10;

  const std::function<void(std::string_view)>& write_;
  std::string text_;
  bool empty_ = true;
};

}  // namespace stepscope::exporter
