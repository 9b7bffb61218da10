// Every value is walked, also those that we do not need: skipping one would only count brackets, and so let an event
// that was cut short swallow its neighbours. What is accepted here the tolerant scanner must read alike, since where
// the chunks are cut decides which of the two meets an event.
#include "trace/kineto/fast_parser.h"

#include <simdjson.h>

#include <array>
#include <cstring>
#include <utility>

#include "trace/kineto/tokens.h"

namespace stepscope::kineto {
namespace {

namespace ondemand = simdjson::ondemand;

// Anything deeper is left to the scanner, which enforces the limit.
constexpr int kDeepestHere = 16;

enum class Shape : std::uint8_t { kScalar, kNested, kMissing };

constexpr std::array<Shape, 256> kShapeByFirstByte = [] {
  std::array<Shape, 256> shapes{};
  shapes['{'] = shapes['['] = Shape::kNested;
  shapes[','] = shapes[':'] = shapes['}'] = shapes[']'] = Shape::kMissing;
  return shapes;
}();

// A token runs up to the next one. Where that is a colon, simdjson would take a string for a key and skip on.
Shape ShapeOf(std::string_view token) {
  return token.data()[token.size()] == ':' ? Shape::kMissing
                                           : kShapeByFirstByte[static_cast<unsigned char>(*token.data())];
}

std::string_view WithoutSpace(std::string_view token) {
  while (static_cast<unsigned char>(token.back()) <= ' ' && IsSpace(token.back())) token.remove_suffix(1);
  return token;
}

// `visit(key, token, value)` says whether the member is sound. `key` points just past its opening quote.
template <typename Visit>
bool WalkMembers(ondemand::value& value, Visit visit) {
  ondemand::object object;
  if (value.get_object().get(object) != simdjson::SUCCESS) return false;
  for (auto result : object) {
    if (result.error() != simdjson::SUCCESS) return false;
    ondemand::field field = result.value_unsafe();
    if (!visit(field.key().raw(), field.value().raw_json_token(), field.value())) return false;
  }
  return true;
}

bool WalkNested(ondemand::value value, int depth);

bool Walk(std::string_view token, ondemand::value& value, int depth) {
  const Shape shape = ShapeOf(token);
  return shape == Shape::kScalar || (shape == Shape::kNested && WalkNested(value, depth));
}

[[gnu::noinline, gnu::flatten]] bool WalkNested(ondemand::value value, int depth) {
  if (depth > kDeepestHere) return false;
  if (value.raw_json_token().front() == '{') {
    return WalkMembers(value, [depth](const char* key, std::string_view token, ondemand::value& member) {
      return !BeginsWith(key, "ph\"") && Walk(token, member, depth + 1);  // It may be the next event.
    });
  }
  ondemand::array array;
  if (value.get_array().get(array) != simdjson::SUCCESS) return false;
  for (auto result : array) {
    if (result.error() != simdjson::SUCCESS) return false;
    ondemand::value element = result.value_unsafe();
    if (!Walk(element.raw_json_token(), element, depth + 1)) return false;
  }
  return true;
}

[[gnu::noinline, gnu::flatten]] bool ReadArguments(ondemand::document& document, ondemand::value value,
                                                   RawArguments& arguments) {
  return WalkMembers(value, [&](const char* key, std::string_view token, ondemand::value& member) {
    if (!Walk(token, member, 2)) return false;
    const char* key_end = token.data() - 2;  // Only a colon and white space lie between.
    while (*key_end != '"') --key_end;
    std::string_view* slot = arguments.Field({key, key_end});
    if (slot == nullptr) return true;
    const char* end = token.data() + token.size();
    if (ShapeOf(token) == Shape::kNested && document.current_location().get(end) != simdjson::SUCCESS) return false;
    *slot = WithoutSpace({token.data(), end});
    return true;
  });
}

// Returns where the event ends, or nullptr.
[[gnu::flatten]] const char* ReadEvent(ondemand::document& document, ondemand::value& value, RawArguments& arguments,
                                       Batch& batch) {
  RawEvent event;
  bool has_arguments = false;
  EventKind kind = EventKind::kIgnored;
  const bool sound = WalkMembers(value, [&](const char* key, std::string_view token, ondemand::value& member) {
    if (std::string_view* slot = event.Field(key)) {
      // A key comes twice where two events run together.
      if (ShapeOf(token) != Shape::kScalar || !slot->empty()) return false;
      *slot = WithoutSpace(token);
      if (slot == &event.cat) kind = KindOfCategory(event.cat);
      return true;
    }
    if (*token.data() != '{' || !BeginsWith(key, "args\"")) return Walk(token, member, 1);
    // Most events are Python frames, whose arguments we do not need.
    if (kind == EventKind::kFrame) {
      return WalkMembers(member, [](const char*, std::string_view part, ondemand::value& argument) {
        return Walk(part, argument, 2);
      });
    }
    if (!std::exchange(has_arguments, true)) arguments = {};
    return ReadArguments(document, member, arguments);
  });
  const char* end = nullptr;
  if (!sound || event.EndsAtItsName() || document.current_location().get(end) != simdjson::SUCCESS) return nullptr;
  batch.Add(event, kind, has_arguments ? &arguments : nullptr);
  return end;
}

}  // namespace

struct FastParser::State {
  ondemand::parser parser;

  // `array` is in brackets.
  std::optional<std::size_t> Parse(std::string_view array, Batch& batch) {
    static_assert(simdjson::SIMDJSON_PADDING < kTextPadding);
    // In steps, since each growth is a fresh allocation.
    if (array.size() > parser.capacity() && parser.allocate(array.size() * 5 / 4) != simdjson::SUCCESS) return {};
    ondemand::document document;
    ondemand::array events;
    const std::size_t capacity = array.size() + simdjson::SIMDJSON_PADDING;
    if (parser.iterate(array.data(), array.size(), capacity).get(document) != simdjson::SUCCESS) return {};
    if (document.get_array().get(events) != simdjson::SUCCESS) return {};
    const char* text = array.data() + 1;
    const char* reached = text;
    RawArguments arguments;
    for (auto element : events) {
      if (element.error() != simdjson::SUCCESS) break;
      ondemand::value value = element.value_unsafe();
      const char* end = ReadEvent(document, value, arguments, batch);
      if (end == nullptr) break;
      reached = end;
    }
    return reached - text;
  }
};

FastParser::FastParser() : state_(std::make_unique<State>()) {}
FastParser::~FastParser() = default;

std::optional<std::size_t> FastParser::Parse(char* text, std::size_t size, Batch& batch) {
  // simdjson takes zeros for part of a number, and a hole in the file would pass unseen.
  if (std::memchr(text, 0, size) != nullptr) return {};
  const char before = std::exchange(text[-1], '[');
  const char after = std::exchange(text[size], ']');
  const char beyond = std::exchange(text[size + 1], ' ');  // simdjson reads this byte where brackets are left open.
  const std::optional<std::size_t> reached = state_->Parse({text - 1, size + 2}, batch);
  text[-1] = before;
  text[size] = after;
  text[size + 1] = beyond;
  return reached;
}

}  // namespace stepscope::kineto
