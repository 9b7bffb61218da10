#pragma once

#include <array>
#include <cstddef>
#include <deque>
#include <string>
#include <string_view>
#include <vector>

#include "trace/kineto/batch.h"
#include "trace/kineto/raw_event.h"

namespace stepscope::kineto {

// A text must be followed by this many readable bytes.
inline constexpr std::size_t kTextPadding = 128;

// A cache in front of the scanner. Millions of events share a few dozen layouts: the same keys, spacing, phase and
// category, with different values in between. The scanner reads the first event of each layout. For later events, the
// fixed text is compared and only the values are scanned. The cache has no grammar of its own, so it reads exactly what
// the scanner would.
class Layouts {
 public:
  Layouts() = default;
  Layouts(const Layouts&) = delete;
  Layouts& operator=(const Layouts&) = delete;

  // Adds events to the batch for as long as their layouts are known, starting at `at`, which is between two events.
  // Returns the end of the last one.
  std::size_t Read(std::string_view text, std::size_t at, Batch& batch);
  // Learns the next event's layout. Returns false if the event is damaged or its layout was already known.
  bool Learn(std::string_view text, std::size_t at);

 private:
  static constexpr std::size_t kHeadBytes = 32;

  // Fixed text, followed by one value or by the event's end. Pieces form a trie, so layouts share common prefixes.
  struct Piece {
    std::array<char, kHeadBytes> head{}, head_mask{};  // The start of `fixed`, for comparing without a loop.
    Piece* next = nullptr;              // The most recently matched successor, or null at the event's end.
    Piece* other = nullptr;             // The next alternative to this piece.
    std::string_view* value = nullptr;  // Points into `event_` or `arguments_`, or to `unused_`.
    int depth = 0;
    std::size_t constant_size = 0;  // The value's length if it has always been the same, and otherwise 0.
    std::string fixed;
    // These are set only in an event's last piece.
    std::string phase, category;
    EventKind kind = EventKind::kIgnored;
    std::vector<std::string_view*> values;  // The fields that the layout fills.

    bool IsAt(const char* at, const char* end) const;
  };

  // Returns the alternative that matches the text and moves it to the front, or returns null.
  static Piece* Match(Piece*& first, const char* at, const char* end);
  Piece& Insert(Piece*& first, std::string_view fixed);

  Piece* first_ = nullptr;
  std::deque<Piece> pieces_;
  RawEvent event_;
  RawArguments arguments_;
  std::string_view unused_;
};

}  // namespace stepscope::kineto
