#include "trace/kineto/event_parser.h"

#include <algorithm>

#include "trace/kineto/scanner.h"
#include "trace/kineto/tolerant_parser.h"

namespace stepscope::kineto {
namespace {

// After a fault simdjson gets this much at a time, and twice as much after each success.
constexpr std::size_t kSmallestWindow = 1024;
// simdjson's index costs four bytes for each of the text's, so a huge event is left to the scanner.
constexpr std::size_t kLargestWindow = 4 << 20;
// Where simdjson fails this often in a row it gets a rest, so that its attempts cost little beside the scanner's work.
constexpr int kFailuresBeforeRest = 16;
constexpr std::size_t kRestBytes = 64 << 10;

}  // namespace

std::size_t LastEventBoundary(std::string_view text) {
  for (std::size_t brace = text.size(); brace > 0 && (brace = text.rfind('}', brace - 1)) != text.npos;) {
    const std::size_t next = SkipSeparators(text, brace + 1);
    if (LooksLikeEventStart(text, next)) return brace + 1;
  }
  return 0;
}

std::size_t EventParser::ReadQuickly(char* data, std::size_t size, Batch& batch) {
  for (std::size_t widest = kLargestWindow;;) {
    const std::string_view ahead(data, std::min(size, window_));
    const std::size_t length = ahead.size() == size && ahead.back() == '}' ? size : LastEventBoundary(ahead);
    if (length == 0) {
      if (ahead.size() == size || window_ >= std::min(widest, 16 * kSmallestWindow)) break;
      window_ *= 2;
      continue;
    }
    const std::optional<std::size_t> reached = fast_.Parse(data, length, batch);
    if (reached) {
      window_ = reached == length ? std::min(window_ * 2, kLargestWindow) : kSmallestWindow;
      return *reached;
    }
    if (length <= kSmallestWindow) break;
    window_ = widest = std::max(length / 4, kSmallestWindow);
  }
  window_ = kSmallestWindow;
  return 0;
}

ParseEnd EventParser::Parse(char* data, std::size_t size, bool last, Batch& batch) {
  const std::string_view text(data, size);
  TolerantParser tolerant(text, last, batch);
  window_ = kLargestWindow;
  int failures = 0;
  std::size_t rest_until = 0;
  for (std::size_t at = 0;;) {
    const std::size_t previous_end = at;
    at = SkipSeparators(text, at);
    // Trailing separators are left, so that an endless run of them meets the limit on an event's size.
    if (at == size) return {last ? size : previous_end, false};
    if (text[at] == ']') return {at + 1, true};

    if (at >= rest_until) {
      const std::size_t length = ReadQuickly(data + at, size - at, batch);
      at += length;
      // Without commas between events, as in JSON lines, each call would read just one.
      if (window_ > kSmallestWindow) {
        failures = 0;
      } else if (++failures > kFailuresBeforeRest) {
        rest_until = at + kRestBytes;
      }
      if (length > 0) continue;
    }
    if (!tolerant.Advance(at)) return {at, false};
  }
}

}  // namespace stepscope::kineto
