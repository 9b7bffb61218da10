#include "import/fast_parser.h"

#include <simdjson.h>

#include <algorithm>
#include <cstring>

#include "import/limits.h"
#include "import/tokens.h"

namespace stepscope::import {
namespace {

namespace ondemand = simdjson::ondemand;

// False where there is no value. simdjson does not look inside the tokens that we only point at.
[[gnu::always_inline]] inline bool TakeToken(ondemand::value& value, std::string_view& token) {
  token = value.raw_json_token();
  while (!token.empty() && IsSpace(token.back())) token.remove_suffix(1);
  return !token.empty() && token[0] != ',' && token[0] != '}' && token[0] != ']' && token[0] != ':';
}

bool ReadArguments(ondemand::value& value, RawArguments& arguments) {
  ondemand::object object;
  if (value.get_object().get(object) != simdjson::SUCCESS) return false;
  for (auto result : object) {
    ondemand::field field;
    if (std::move(result).get(field) != simdjson::SUCCESS) return false;
    std::string_view token;
    if (!TakeToken(field.value(), token)) return false;
    const char* key = field.key().raw();
    const auto* key_end = static_cast<const char*>(std::memchr(key, '"', token.data() - key));
    std::string_view* slot = arguments.Field({key, key_end});
    if (slot == nullptr) continue;
    if (token[0] == '[') {
      ondemand::array array;
      if (field.value().get_array().get(array) != simdjson::SUCCESS) return false;
      if (array.raw_json().get(token) != simdjson::SUCCESS) return false;
      token = token.substr(0, token.rfind(']') + 1);
    }
    *slot = token;
  }
  return true;
}

// Skipping a value only counts brackets. So an event that was cut short can swallow its neighbours, and nesting has
// no bound. Either needs a long event, which then goes to the tolerant parser for a closer look.
bool NeedsCloserLook(std::string_view event) {
  if (event.size() < 2 * static_cast<std::size_t>(kDeepestNesting)) return false;
  constexpr std::string_view kPhase = "\"ph\"";
  const auto* first = static_cast<const char*>(memmem(event.data(), event.size(), kPhase.data(), kPhase.size()));
  if (first != nullptr && memmem(first + 1, &event.back() - first, kPhase.data(), kPhase.size()) != nullptr)
    return true;
  if (event.size() < 2048) return false;
  return std::count_if(event.begin(), event.end(), [](char c) { return c == '[' || c == '{'; }) >= kDeepestNesting;
}

// Returns where the event ends, or nullptr.
[[gnu::flatten]] const char* ReadEvent(ondemand::document& document, ondemand::value& value, const char* start,
                                       Batch& batch) {
  ondemand::object object;
  if (value.get_object().get(object) != simdjson::SUCCESS) return nullptr;
  RawEvent event;
  std::optional<RawArguments> arguments;
  EventKind kind = EventKind::kIgnored;
  for (auto result : object) {
    ondemand::field field;
    if (std::move(result).get(field) != simdjson::SUCCESS) return nullptr;
    std::string_view token;
    if (!TakeToken(field.value(), token)) return nullptr;
    const char* key = field.key().raw();
    if (std::string_view* slot = event.Field(key)) {
      if (!slot->empty()) return nullptr;  // Two events run together.
      *slot = token;
      if (slot == &event.cat) kind = KindOfCategory(token);
    } else if (token[0] == '{' && std::memcmp(key, "args\"", 5) == 0) {
      // Most events are Python frames, whose arguments we do not need.
      const bool unused = !event.cat.empty() && (kind == EventKind::kFrame || kind == EventKind::kIgnored);
      if (!unused && !ReadArguments(field.value(), arguments.emplace())) return nullptr;
    }
  }
  const char* end = nullptr;
  if (document.current_location().get(end) != simdjson::SUCCESS || NeedsCloserLook({start, end})) return nullptr;
  batch.Add(event, kind, arguments ? &*arguments : nullptr);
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
    for (auto element : events) {
      ondemand::value value;
      if (std::move(element).get(value) != simdjson::SUCCESS) break;
      const char* end = ReadEvent(document, value, reached, batch);
      if (end == nullptr) break;
      reached = end;
    }
    return reached - text;
  }
};

FastParser::FastParser() : state_(std::make_unique<State>()) {}
FastParser::~FastParser() = default;

std::optional<std::size_t> FastParser::Parse(char* text, std::size_t size, Batch& batch) {
  const char before = std::exchange(text[-1], '[');
  const char after = std::exchange(text[size], ']');
  const std::optional<std::size_t> reached = state_->Parse({text - 1, size + 2}, batch);
  text[-1] = before;
  text[size] = after;
  return reached;
}

}  // namespace stepscope::import
