#include "diagnosis/logs/python_repr.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "base/core/numbers.h"
#include "base/core/pattern.h"
#include "base/core/text.h"

namespace stepscope::logs {
namespace {

Json PythonScalar(std::string_view word) {
  if (word == "None" || word == "null") return nullptr;
  if (word == "True" || word == "true") return true;
  if (word == "False" || word == "false") return false;
  if (const auto integer = ParseNumber<std::int64_t>(word)) return *integer;
  // Without a point or a sign, a word such as the revision 12e4567 is not a number that Python printed.
  const auto real = ParseNumber<double>(word);
  if (real && std::isfinite(*real) && word.find_first_of(".+-") != word.npos) return *real;
  return word;
}

class ReprParser {
 public:
  explicit ReprParser(std::string_view text) : rest_(text) {}

  PythonFields Parse() {
    rest_ = Trim(rest_);
    const std::optional<Json> value = StartsField(rest_) ? Items(kEndOfText, 0) : Value(kEndOfText, 0);
    if (!value || !value->is_object()) return {.whole = false};
    return {.fields = *value, .whole = !cut_};
  }

 private:
  static constexpr char kEndOfText = '\n';  // Closes bare fields, which have no bracket.
  static constexpr int kMaxDepth = 16;
  static constexpr std::size_t kMaxName = 200;

  static std::size_t NameLength(std::string_view text) {
    const auto is_name = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_' || c == '.'; };
    text = text.substr(0, kMaxName);
    return static_cast<std::size_t>(std::ranges::find_if_not(text, is_name) - text.begin());
  }

  static bool StartsField(std::string_view text) {
    const std::size_t length = NameLength(text);
    return length > 0 && text.substr(length).starts_with('=');
  }

  std::string_view Take(std::size_t count) {
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  std::nullopt_t Cut() {
    cut_ = true;
    rest_ = {};
    return std::nullopt;
  }

  // Reads up to and including `closer`. The fields of a cut object are kept, but half a list would be a wrong value.
  std::optional<Json> Items(char closer, int depth) {
    Json named = Json::object(), unnamed = Json::array();
    while (true) {
      Take(rest_.find_first_not_of(", "));
      if (rest_.empty() && closer != kEndOfText) Cut();
      if (rest_.empty() || rest_.front() == closer) break;
      std::optional<std::string> name;
      if (StartsField(rest_)) {
        name = Take(NameLength(rest_));
        Take(1);
      }
      std::optional<Json> value = Value(closer, depth + 1, !name && closer == '}');
      if (value && !name && closer == '}' && rest_.starts_with(':')) {
        name = value->is_string() ? value->get<std::string>() : DumpJson(*value, -1);
        Take(rest_.find_first_not_of(' ', 1));
        value = Value(closer, depth + 1);
      }
      if (value && name) named[*name] = std::move(*value);
      if (value && !name) unnamed.push_back(std::move(*value));
    }
    Take(1);
    if (!named.empty()) return named;
    if (cut_) return std::nullopt;
    return unnamed.empty() && closer == '}' ? named : unnamed;
  }

  std::optional<Json> Value(char closer, int depth, bool may_be_key = false) {
    if (rest_.empty() || depth > kMaxDepth || --values_left_ < 0) return Cut();
    const char first = rest_.front();
    if (first == '\'' || first == '"') return Quoted();
    if (first == '<') return Angled();
    if (const std::size_t kind = std::string_view("([{").find(first); kind != std::string_view::npos) {
      Take(1);
      return Items(")]}"[kind], depth);
    }
    if (const std::size_t length = NameLength(rest_); rest_.substr(length).starts_with('(')) {
      Take(length + 1);
      std::optional<Json> items = Items(')', depth);
      if (items && items->is_array() && items->size() == 1) return items->front();
      return items;
    }
    std::size_t end = 0;
    for (; end < rest_.size(); ++end) {
      const char c = rest_[end];
      if (c == ',' || c == closer || (c == ':' && may_be_key) || (c == ' ' && StartsField(rest_.substr(end + 1))))
        break;
    }
    if (end == rest_.size()) return Cut();  // Nothing shows that the value is whole.
    return PythonScalar(Trim(Take(end)));
  }

  std::optional<Json> Quoted() {
    const char quote = Take(1).front();
    std::string text;
    while (!rest_.empty()) {
      const char c = Take(1).front();
      if (c == quote) return Json(text);
      const bool is_escape = c == '\\' && !rest_.empty() && Contains("\\'\"", rest_.substr(0, 1));
      text += is_escape ? Take(1).front() : c;  // Escapes of control characters stay as they are written.
    }
    return Cut();
  }

  // Reads an enum such as <Mode.FULL: 2>, or an object such as <function f at 0x7f00>.
  std::optional<Json> Angled() {
    static const Pattern kEnum(R"(^<\w+\.(?P<name>\w+): (?:'(?P<text>[^']+)'>$)?)");
    std::size_t end = 0;
    for (int open = 0; end < rest_.size(); ++end) {
      if (rest_[end] == '<') ++open;
      if (rest_[end] == '>' && --open == 0) break;
    }
    if (end == rest_.size()) return Cut();
    const std::string_view text = Take(end + 1);
    if (auto groups = kEnum.Match(text)) return Json((*groups)[groups->contains("text") ? "text" : "name"]);
    // An address differs at each launch, and would look like a changed setting.
    const std::size_t address = text.find(" at 0x");
    return Json(address == text.npos ? std::string(text) : std::string(text.substr(0, address)) + '>');
  }

  std::string_view rest_;
  int values_left_ = 10'000;
  bool cut_ = false;
};

}  // namespace

PythonFields ParsePythonFields(std::string_view text) { return ReprParser(text).Parse(); }

}  // namespace stepscope::logs
