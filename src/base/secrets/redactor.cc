#include "base/secrets/redactor.h"

#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>

#include "base/core/json.h"
#include "base/core/text.h"

namespace stepscope::secrets {
namespace {

// How a secret's name ends.
const std::string kSecretEnding =
    R"((?:(?:api|access|secret|private|admin|auth|license|watermark)[-_]?keys?|secret|passw(?:or)?d|credentials?|)"
    R"((?:hf|hub|api|auth|access|bearer|session|refresh|github|gh)[-_]?token|authorization|--token))";

// A shorter key is found only by its name: replacing it everywhere would shred the text.
constexpr std::size_t kShortestLearnt = 4;
// A key shorter than this is replaced only where it is a whole word.
constexpr std::size_t kShortestInsideWords = 8;

// Logs are not always valid UTF-8.
RE2::Options AnyBytes() {
  RE2::Options options(RE2::Latin1);
  options.set_case_sensitive(false);
  return options;
}

// Each has two groups: what leads up to a key, and the key.
const std::vector<const RE2*>& KeyPatterns() {
  static const std::string value =
      R"((\[[^\]\n]*\]|\\"[^"\n]*\\"|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|(?:(?:Bearer|Basic) +)?[^\s,;&)}'"]+))";
  static const RE2 assigned("(" + kSecretEnding + R"(\\?["']? ?[=:] *))" + value, AnyBytes());
  static const RE2 flag(R"(((?:--[\w-]*)" + kSecretEnding + R"(|--token)(?: +|["'], *)))" + value, AnyBytes());
  static const RE2 bearer(R"((\bBearer +)([\w.~+/=-]{8,}))", AnyBytes());
  static const RE2 password_in_url(R"((://[^\s/:@]*:)([^\s/@]+)@)", AnyBytes());
  static const RE2 well_known(R"(()\b(hf_[a-z0-9]{30,}|sk-[\w-]{20,}))", AnyBytes());
  static const std::vector<const RE2*> all = {&assigned, &flag, &bearer, &password_in_url, &well_known};
  return all;
}

std::string_view Unquoted(std::string_view value) {
  for (const std::string_view quote : {"\\\"", "\"", "'"}) {
    if (value.size() >= 2 * quote.size() && value.starts_with(quote) && value.ends_with(quote)) {
      return value.substr(quote.size(), value.size() - 2 * quote.size());
    }
  }
  return value;
}

bool SaysThereIsNoKey(std::string_view value) {
  // The words that follow a flag's name in a sentence are among them.
  constexpr std::string_view kOrdinary = " none null true false [] and for if in is not on or to was when with ";
  return value.empty() || value == kRedacted || value.starts_with("--") ||
         Contains(kOrdinary, " " + Lower(value) + " ");
}

// The keys that a pattern finds, as parts of the text.
std::vector<std::string_view> FindKeys(std::string_view text, const RE2& pattern) {
  std::vector<std::string_view> keys;
  re2::StringPiece rest(text.data(), text.size());
  re2::StringPiece key;
  while (RE2::FindAndConsume(&rest, pattern, nullptr, &key)) {
    const std::string_view bare = Unquoted({key.data(), key.size()});
    if (!SaysThereIsNoKey(bare)) keys.push_back(bare);
  }
  return keys;
}

std::vector<std::string_view> FindLearnt(std::string_view text, std::string_view key) {
  const auto in_word = [&](std::size_t at) {
    return at < text.size() && std::isalnum(static_cast<unsigned char>(text[at])) != 0;
  };
  std::vector<std::string_view> found;
  for (std::size_t at = text.find(key); at != text.npos; at = text.find(key, at + key.size())) {
    const bool whole_word = (at == 0 || !in_word(at - 1)) && !in_word(at + key.size());
    if (whole_word || key.size() >= kShortestInsideWords) found.push_back(text.substr(at, key.size()));
  }
  return found;
}

void Blank(std::string& text, const std::vector<std::string_view>& parts) {
  if (parts.empty()) return;
  std::string out;
  const char* from = text.data();
  for (const std::string_view part : parts) {
    out.append(from, part.data()).append(kRedacted);
    from = part.data() + part.size();
  }
  text = out.append(text, from - text.data());
}

// Calls visit(index, offset) for each word that holds a key from that offset to its end.
template <typename Visit>
void ForEachKeyWord(const std::vector<std::string>& words, Visit visit) {
  for (std::size_t i = 0; i < words.size(); ++i) {
    const std::size_t equals = words[i].find('=');
    const std::string name = words[i].substr(0, equals);
    if (Contains(name, " ") || !IsSecretName(name)) continue;
    if (equals != std::string::npos) {
      visit(i, equals + 1);
    } else if (name.starts_with('-') && i + 1 < words.size() && !words[i + 1].starts_with("--")) {
      visit(++i, 0);
      // vLLM's --api-key takes several.
      const bool several = name == "--api-key" || name == "--api_key";
      while (several && i + 1 < words.size() && !words[i + 1].starts_with('-')) visit(++i, 0);
    }
  }
}

}  // namespace

bool IsSecretName(std::string_view name) {
  static const RE2 pattern(kSecretEnding + "$", AnyBytes());
  return RE2::PartialMatch({name.data(), name.size()}, pattern);
}

bool MayNameSecret(std::string_view name) {
  static const RE2 pattern(R"(api.?key|secret|password|credential|authorization|(?:^|\.)token$)", AnyBytes());
  return IsSecretName(name) || RE2::PartialMatch({name.data(), name.size()}, pattern);
}

void Redactor::Learn(std::string_view key) {
  if (key.starts_with("Bearer ")) key.remove_prefix(7);
  if (key.size() < kShortestLearnt || SaysThereIsNoKey(key)) return;
  if (std::find(keys_.begin(), keys_.end(), key) != keys_.end()) return;
  const auto shorter = [&](const std::string& other) { return other.size() < key.size(); };
  keys_.emplace(std::find_if(keys_.begin(), keys_.end(), shorter), key);
  // llama-server takes a list.
  if (Contains(key, ",")) {
    for (const std::string_view part : Split(key, ',')) Learn(part);
  }
}

void Redactor::LearnFromCommandLine(const std::vector<std::string>& words) {
  ForEachKeyWord(words, [&](std::size_t index, std::size_t offset) { Learn(words[index].substr(offset)); });
  // A word may be a whole script, as after `sh -c`.
  for (const std::string& word : words) {
    for (const RE2* pattern : KeyPatterns()) {
      for (const std::string_view key : FindKeys(word, *pattern)) Learn(key);
    }
  }
}

void Redactor::LearnFromEnvironment() {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const std::size_t equals = text.find('=');
    if (equals != text.npos && IsSecretName(text.substr(0, equals))) Learn(text.substr(equals + 1));
  }
}

std::string Redactor::Text(std::string_view text) const {
  std::string out(text);
  for (const std::string& key : keys_) Blank(out, FindLearnt(out, key));
  for (const RE2* pattern : KeyPatterns()) Blank(out, FindKeys(out, *pattern));
  return out;
}

std::vector<std::string> Redactor::CommandLine(const std::vector<std::string>& words) const {
  std::vector<std::string> out = words;
  ForEachKeyWord(words, [&](std::size_t index, std::size_t offset) {
    out[index] = words[index].substr(0, offset).append(kRedacted);
  });
  for (std::string& word : out) word = Text(word);
  return out;
}

Json Redactor::Value(Json json) const {
  if (json.is_string()) return Text(json.get_ref<const std::string&>());
  if (json.is_array()) {
    const auto is_text = [](const Json& item) { return item.is_string(); };
    // A list of strings may be a command line.
    if (std::all_of(json.begin(), json.end(), is_text)) return CommandLine(json.get<std::vector<std::string>>());
    for (Json& item : json) item = Value(std::move(item));
  } else if (json.is_object()) {
    for (auto field = json.begin(); field != json.end(); ++field) {
      const bool holds_key = IsSecretName(field.key()) && !field->is_null() && !field->is_boolean();
      *field = holds_key ? Json(kRedacted) : Value(std::move(*field));
    }
  }
  return json;
}

}  // namespace stepscope::secrets
