#include "trace/kineto/layouts.h"

#include <algorithm>
#include <utility>
#include <vector>

#include "trace/kineto/bytes.h"
#include "trace/kineto/scanner.h"

namespace stepscope::kineto {
namespace {

// These bound the time and memory for a file in which every event has a new layout.
constexpr std::size_t kMaxPieces = 8192;
constexpr std::size_t kMaxValues = 256;
constexpr std::size_t kMaxFixedText = 512;
constexpr int kMaxAlternatives = 32;

struct ValueSlot {
  std::string_view token;
  std::string_view* value = nullptr;
  int depth = 0;
};

[[gnu::noinline]] const char* ScanAnyValue(std::string_view text, const char* at, std::string_view& token, int depth) {
  Scanner scanner(text, at - text.data(), false);
  // A missing value changes how the scanner reads the keys after it, so the layout does not apply.
  return scanner.Value(token, depth) == Scan::kDone && !token.empty() ? text.data() + scanner.at() : nullptr;
}

bool EndsNumber(char c) { return c == ',' || c == '\n' || c == '}'; }

// Predicting the length lets the processor start on the next value before this one has been checked.
bool IsNumberOfSize(const char* at, const char* end, std::size_t size) {
  return size > 0 && std::cmp_less(size, end - at) && EndsNumber(at[size]) && SkipNumber(at) >= at + size;
}

// Returns the end of the value, or null. Nearly all values are plain strings, numbers or lists of numbers, which bypass
// the scanner.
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
  const char* cursor = text.data() + at;
  event_ = {};
  arguments_ = {};
  for (Piece* piece = Match(first_, cursor, end); piece != nullptr;) {
    cursor += piece->fixed.size();
    if (piece->value != nullptr) {
      if (IsNumberOfSize(cursor, end, piece->constant_size)) {
        *piece->value = {cursor, piece->constant_size};
        cursor += piece->constant_size;
      } else {
        piece->constant_size = 0;
        cursor = ScanValue(text, cursor, *piece->value, piece->depth);
      }
      piece = cursor != nullptr ? Match(piece->next, cursor, end) : nullptr;
      continue;
    }
    event_.ph = piece->phase;
    event_.cat = piece->category;
    batch.Add(event_, piece->kind, arguments_);
    at = cursor - text.data();
    for (std::string_view* value : piece->values) *value = {};
    piece = Match(first_, cursor, end);
  }
  return at;
}

Layouts::Piece& Layouts::Insert(Piece*& first, std::string_view fixed) {
  Piece& piece = pieces_.emplace_back(Piece{.other = first, .fixed = std::string(fixed)});
  std::fill_n(piece.head_mask.begin(), fixed.copy(piece.head.data(), kHeadBytes), '\xff');
  Piece* last = first = &piece;
  for (int count = 1; count < kMaxAlternatives && last->other != nullptr; ++count) last = last->other;
  last->other = nullptr;
  return piece;
}

bool Layouts::Learn(std::string_view text, std::size_t at) {
  Scanner scanner(text, SkipSeparators(text, at), false);
  if (char next = 0; !scanner.Peek(next) || next != '{') return false;
  event_ = {};
  std::vector<ValueSlot> slots;
  const Scan scan =
      ScanEvent(scanner, event_, arguments_, [&](std::string_view key, std::string_view* value, int depth) {
        if (value == nullptr) value = &unused_;
        const Scan scanned = scanner.Value(*value, depth);
        // "args" that is not an object here might be one in the next event, so such a layout is not learnt.
        if (value->empty() || (depth == kEventDepth && key == "args") || slots.size() == kMaxValues)
          return Scan::kDamaged;
        if (value != &event_.ph && value != &event_.cat) slots.push_back({*value, value, depth});
        return scanned;
      });
  if (scan != Scan::kDone || event_.EndsAtItsName()) return false;
  slots.push_back({text.substr(scanner.at(), 0)});

  std::vector<std::string_view> fixed;
  fixed.reserve(slots.size());
  const char* from = text.data() + at;
  for (const ValueSlot& slot : slots) {
    if (fixed.emplace_back(from, slot.token.data()).size() > kMaxFixedText) return false;
    from = slot.token.data() + slot.token.size();
  }

  if (pieces_.size() >= kMaxPieces) {
    pieces_.clear();
    first_ = nullptr;
  }
  const std::size_t known = pieces_.size();
  Piece** link = &first_;
  Piece* piece = nullptr;
  for (std::size_t i = 0; i < slots.size(); ++i, link = &piece->next) {
    // A matching piece may be only a prefix of the fixed text, so it is compared in full.
    piece = Match(*link, fixed[i].data(), fixed[i].data() + fixed[i].size());
    if (piece != nullptr && piece->fixed == fixed[i]) continue;
    piece = &Insert(*link, fixed[i]);
    piece->value = slots[i].value;
    piece->depth = slots[i].depth;
    piece->constant_size = slots[i].token.size();
  }
  piece->phase = event_.ph;
  piece->category = event_.cat;
  piece->kind = KindOfCategory(event_.cat);
  piece->values.clear();
  for (const ValueSlot& slot : slots) {
    if (slot.value != nullptr && slot.value != &unused_) piece->values.push_back(slot.value);
  }
  return pieces_.size() > known;
}

}  // namespace stepscope::kineto
