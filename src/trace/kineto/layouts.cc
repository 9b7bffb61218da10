#include "trace/kineto/layouts.h"

#include <algorithm>
#include <cstring>
#include <utility>
#include <vector>

#include "trace/kineto/bytes.h"
#include "trace/kineto/event_scan.h"
#include "trace/kineto/scanner.h"

namespace stepscope::kineto {
namespace {

// These bound the time and memory that a file of ever new layouts can cost.
constexpr std::size_t kMostPieces = 8192;
constexpr std::size_t kMostValues = 256;
constexpr std::size_t kLongestFixedText = 512;
constexpr int kMostAlternatives = 32;

struct ValuePlace {
  std::string_view token;
  std::string_view* value = nullptr;
  int depth = 0;
};

[[gnu::noinline]] const char* ScanAnyValue(std::string_view text, const char* at, std::string_view& token, int depth) {
  Scanner scanner(text, at - text.data(), false);
  // A missing value changes how the scanner takes the keys after it.
  return scanner.Value(token, depth) == Scan::kDone && !token.empty() ? text.data() + scanner.at() : nullptr;
}

bool EndsNumber(char c) { return c == ',' || c == '\n' || c == '}'; }

// With a size that is known beforehand, the processor can go on to the next value before this one is checked.
bool IsNumberOfSize(const char* at, const char* end, std::size_t size) {
  return size > 0 && std::cmp_less(size, end - at) && EndsNumber(at[size]) && SkipNumber(at) >= at + size;
}

// Returns where the value ends, or null. Plain strings, numbers and lists of numbers, which are nearly all, skip the
// scanner.
const char* ScanValue(std::string_view text, const char* at, std::string_view& token, int depth) {
  const char* const end = text.data() + text.size();
  const char* stop = nullptr;
  bool plain = false;
  if (*at == '"') {
    stop = SkipPlainText(at + 1, end);
    plain = stop < end && *stop++ == '"';
  } else if (*at == '[') {
    stop = SkipNumber(at + 1);
    while (stop < end && *stop == ',') stop = SkipNumber(stop + (stop[1] == ' ' ? 2 : 1));
    plain = stop < end && *stop++ == ']';
  } else {
    stop = SkipNumber(at);
    plain = stop < end && stop > at && EndsNumber(*stop);
  }
  if (!plain) return ScanAnyValue(text, at, token, depth);
  token = {at, stop};
  return stop;
}

}  // namespace

inline bool Layouts::Piece::IsAt(const char* at, const char* end) const {
  const auto differences = [&](std::size_t from) {
    return (LoadBytes(at + from) ^ LoadBytes(&head[from])) & LoadBytes(&head_mask[from]);
  };
  if (AnySet(differences(0) | differences(sizeof(Bytes))) || std::ssize(fixed) > end - at) return false;
  for (std::size_t from = kHeadBytes; from < fixed.size(); from += sizeof(Bytes)) {
    const std::size_t block = std::min(from, fixed.size() - sizeof(Bytes));
    if (AnySet(LoadBytes(at + block) ^ LoadBytes(&fixed[block]))) return false;
  }
  return true;
}

inline Layouts::Piece* Layouts::Match(Piece*& first, const char* at, const char* end) {
  if (first == nullptr || first->IsAt(at, end)) return first;
  for (Piece* before = first; before->other != nullptr; before = before->other) {
    Piece* const piece = before->other;
    if (!piece->IsAt(at, end)) continue;
    before->other = piece->other;
    piece->other = first;
    return first = piece;
  }
  return nullptr;
}

[[gnu::flatten]] std::size_t Layouts::Read(std::string_view text, std::size_t at, Batch& batch) {
  const char* const end = text.data() + text.size();
  const char* place = text.data() + at;
  event_ = {};
  arguments_ = {};
  for (Piece* piece = Match(first_, place, end); piece != nullptr;) {
    place += piece->fixed.size();
    if (piece->value != nullptr) {
      if (IsNumberOfSize(place, end, piece->usual_size)) {
        *piece->value = {place, piece->usual_size};
        place += piece->usual_size;
      } else {
        piece->usual_size = 0;
        place = ScanValue(text, place, *piece->value, piece->depth);
      }
      piece = place != nullptr ? Match(piece->next, place, end) : nullptr;
      continue;
    }
    event_.ph = piece->phase;
    event_.cat = piece->category;
    batch.Add(event_, piece->kind, arguments_);
    at = place - text.data();
    for (std::string_view* value : piece->values) *value = {};
    piece = Match(first_, place, end);
  }
  return at;
}

Layouts::Piece& Layouts::Insert(Piece*& first, std::string_view fixed) {
  Piece& piece = pieces_.emplace_back(Piece{.other = first, .fixed = std::string(fixed)});
  std::fill_n(piece.head_mask.begin(), fixed.copy(piece.head.data(), kHeadBytes), '\xff');
  Piece* last = first = &piece;
  for (int count = 1; count < kMostAlternatives && last->other != nullptr; ++count) last = last->other;
  last->other = nullptr;
  return piece;
}

bool Layouts::Learn(std::string_view text, std::size_t at) {
  Scanner scanner(text, SkipSeparators(text, at), false);
  if (char next = 0; !scanner.Peek(next) || next != '{') return false;
  event_ = {};
  std::vector<ValuePlace> places;
  const Scan scan =
      ScanEvent(scanner, event_, arguments_, [&](std::string_view key, std::string_view* value, int depth) {
        if (value == nullptr) value = &unused_;
        const Scan scanned = scanner.Value(*value, depth);
        // Arguments that are no object might be one in the next event.
        if (value->empty() || (depth == kEventDepth && key == "args") || places.size() == kMostValues)
          return Scan::kDamaged;
        if (value != &event_.ph && value != &event_.cat) places.push_back({*value, value, depth});
        return scanned;
      });
  if (scan != Scan::kDone || event_.EndsAtItsName()) return false;
  places.push_back({text.substr(scanner.at(), 0)});

  std::vector<std::string_view> fixed;
  fixed.reserve(places.size());
  const char* from = text.data() + at;
  for (const ValuePlace& place : places) {
    if (fixed.emplace_back(from, place.token.data()).size() > kLongestFixedText) return false;
    from = place.token.data() + place.token.size();
  }

  if (pieces_.size() >= kMostPieces) {
    pieces_.clear();
    first_ = nullptr;
  }
  const std::size_t known = pieces_.size();
  Piece** link = &first_;
  Piece* piece = nullptr;
  for (std::size_t i = 0; i < places.size(); ++i, link = &piece->next) {
    // Within the fixed text, a piece that matches is the same or one that it begins with.
    piece = Match(*link, fixed[i].data(), fixed[i].data() + fixed[i].size());
    if (piece != nullptr && piece->fixed == fixed[i]) continue;
    piece = &Insert(*link, fixed[i]);
    piece->value = places[i].value;
    piece->depth = places[i].depth;
    piece->usual_size = places[i].token.size();
  }
  piece->phase = event_.ph;
  piece->category = event_.cat;
  piece->kind = KindOfCategory(event_.cat);
  piece->values.clear();
  for (const ValuePlace& place : places) {
    if (place.value != nullptr && place.value != &unused_) piece->values.push_back(place.value);
  }
  return pieces_.size() > known;
}

}  // namespace stepscope::kineto
