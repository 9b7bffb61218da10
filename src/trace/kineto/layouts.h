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

// Readable bytes that a text needs after its end.
inline constexpr std::size_t kTextPadding = 128;

// A cache in front of the scanner. Millions of events share a few dozen layouts: the same keys, spacing, phase and
// category, with other values between. The scanner reads the first event of a layout; for the rest, the fixed text is
// compared and only the values are scanned. It knows no grammar of its own, so it reads what the scanner would.
class Layouts {
 public:
  Layouts() = default;
  Layouts(const Layouts&) = delete;
  Layouts& operator=(const Layouts&) = delete;

  // Adds events to the batch from `at`, which is between two, for as long as their layouts are known. Returns where
  // the last one ends.
  std::size_t Read(std::string_view text, std::size_t at, Batch& batch);
  // Whether the next event is sound, and its layout was not known.
  bool Learn(std::string_view text, std::size_t at);

 private:
  static constexpr std::size_t kHeadBytes = 32;

  // Fixed text, then one value or the event's end. Layouts that begin alike share their first pieces.
  struct Piece {
    std::array<char, kHeadBytes> head{}, head_mask{};  // The start of `fixed`, to be compared without a loop.
    Piece* next = nullptr;                             // What followed it last. Null at the event's end.
    Piece* other = nullptr;                            // What else has stood in its place.
    std::string_view* value = nullptr;                 // In `event_` or `arguments_`, or `unused_`.
    int depth = 0;
    std::size_t usual_size = 0;  // Of a number that has always been so long. Else 0.
    std::string fixed;
    // At the event's end.
    std::string phase, category;
    EventKind kind = EventKind::kIgnored;
    std::vector<std::string_view*> values;  // Those that the layout fills.

    bool IsAt(const char* at, const char* end) const;
  };

  // The piece among `first` and its others that the text goes on with, which becomes the first.
  static Piece* Match(Piece*& first, const char* at, const char* end);
  Piece& Insert(Piece*& first, std::string_view fixed);

  Piece* first_ = nullptr;
  std::deque<Piece> pieces_;
  RawEvent event_;
  RawArguments arguments_;
  std::string_view unused_;
};

}  // namespace stepscope::kineto
