#include "import/event_parser.h"

#include <algorithm>

#include "base/text.h"
#include "import/scanner.h"

namespace stepscope::import {
namespace {

// After a fault simdjson gets this much at a time, and twice as much after each success.
constexpr std::size_t kSmallestWindow = 2048;

enum class Repair { kNone, kQuotesInArguments, kQuotesInName };

Scan ScanEvent(Scanner& scanner, Repair repair, RawEvent& event, RawArguments& arguments) {
  std::string_view unused;
  return scanner.Object([&](std::string_view key) {
    char next = 0;
    if (key == "args" && scanner.Peek(next) && next == '{') {
      return scanner.Object([&](std::string_view argument) {
        std::string_view* slot = arguments.Field(argument);
        return scanner.Value(slot != nullptr ? *slot : unused, 2);
      });
    }
    std::string_view* slot = event.Field(key.data());
    if (slot != nullptr && !slot->empty()) return Scan::kDamaged;  // Two events run together.
    if (slot == &event.name && repair == Repair::kQuotesInName) return scanner.NameUpToPid(*slot);
    return scanner.Value(slot != nullptr ? *slot : unused, 1);
  });
}

// Moves `at` past the event if it can be read.
Scan ReadTolerantly(std::string_view text, std::size_t& at, bool last, Batch& batch) {
  if (text[at] != '{') return Scan::kDamaged;
  for (const Repair repair : {Repair::kNone, Repair::kQuotesInName, Repair::kQuotesInArguments}) {
    Scanner scanner(text, at, repair != Repair::kNone);
    RawEvent event;
    RawArguments arguments;
    const Scan scan = ScanEvent(scanner, repair, event, arguments);
    if (scan == Scan::kIncomplete && !last) return scan;
    if (scan != Scan::kDone) continue;
    // A quote and a brace inside a name can close the object early.
    if (!event.name.empty() && event.pid.empty() && event.ts.empty() && !event.cat.empty()) continue;
    batch.Add(event, KindOfCategory(event.cat), &arguments);
    ++batch.tally.slow;
    if (repair != Repair::kNone) ++batch.tally.repaired;
    at = scanner.at();
    return scan;
  }
  return Scan::kDamaged;
}

// Whether the bracket closes the events rather than a list inside a damaged one.
bool ClosesEvents(std::string_view text, std::size_t at, bool last) {
  std::size_t next = at + 1;
  while (next < text.size() && (IsSpace(text[next]) || text[next] == ',')) ++next;
  const std::string_view rest = text.substr(next);
  if (last && (rest.empty() || (rest.size() < 64 && Trim(rest) == "}"))) return true;
  for (const std::string_view key : {"\"traceName\"", "\"displayTimeUnit\"", "\"baseTimeNanoseconds\"",
                                     "\"deviceProperties\"", "\"distributedInfo\"", "\"schemaVersion\""}) {
    if (rest.starts_with(key)) return true;
  }
  return false;
}

// Where reading can go on after damage, or npos.
std::size_t NextSoundPlace(std::string_view text, std::size_t at, bool last) {
  for (++at; at < text.size(); ++at) {
    if (text[at] == '{' && LooksLikeEventStart(text, at)) return at;
    if (text[at] == ']' && ClosesEvents(text, at, last)) return at;
  }
  return text.npos;
}

}  // namespace

std::size_t SkipSeparators(std::string_view text, std::size_t at) {
  while (at < text.size() && (IsSpace(text[at]) || text[at] == ',')) ++at;
  return at;
}

std::size_t LastEventBoundary(std::string_view text) {
  for (std::size_t brace = text.size(); brace > 0 && (brace = text.rfind('}', brace - 1)) != text.npos;) {
    const std::size_t next = SkipSeparators(text, brace + 1);
    if (LooksLikeEventStart(text, next)) return brace + 1;
  }
  return 0;
}

ParseEnd EventParser::Parse(char* data, std::size_t size, bool last, Batch& batch) {
  const std::string_view text(data, size);
  // simdjson's index costs four bytes for each of the text's, so a huge event is left to the scanner.
  constexpr std::size_t kLargestWindow = 4 << 20;
  std::size_t window = kLargestWindow;
  for (std::size_t at = 0;;) {
    const std::size_t previous_end = at;
    at = SkipSeparators(text, at);
    // Trailing separators are left, so that an endless run of them meets the limit on an event's size.
    if (at == size) return {last ? size : previous_end, false};
    if (text[at] == ']') return {at + 1, true};

    const std::string_view ahead = text.substr(at, window);
    const bool whole = ahead.size() < window && ahead.back() == '}';
    if (const std::size_t length = whole ? ahead.size() : LastEventBoundary(ahead); length > 0) {
      const std::optional<std::size_t> reached = fast_.Parse(data + at, length, batch);
      if (reached == length) {
        at += length;
        window = std::min(window * 2, kLargestWindow);
        continue;
      }
      if (!reached && length > kSmallestWindow) {
        window = std::max(length / 4, kSmallestWindow);
        continue;
      }
      window = kSmallestWindow;
      if (reached > 0) {
        at += *reached;
        continue;
      }
    } else if (window < 8 * kSmallestWindow && ahead.size() == window) {
      window *= 2;
      continue;
    }

    const Scan scan = ReadTolerantly(text, at, last, batch);
    if (scan == Scan::kIncomplete) return {at, false};
    if (scan == Scan::kDamaged) {
      const std::size_t next = NextSoundPlace(text, at, last);
      if (next == text.npos) return {at, false};
      ++batch.tally.skipped;
      at = next;
    }
  }
}

}  // namespace stepscope::import
