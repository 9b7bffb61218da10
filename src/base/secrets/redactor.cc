#include "base/secrets/redactor.h"

#include <fmt/core.h>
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
    R"((?:hf|hub|api|auth|access|bearer|session|refresh|github|gh|security)[-_]?token|authorization|--token|)"
    R"(\bx-(?:auth|token|key)|cookie))";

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
      R"((\[[^\]\n]*\]|\\"[^"\n]*\\"|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|(?:(?:Bearer|Basic|Token|Api-?Key|Key|Negotiate) +)?[^\s,;&)}'"]+))";
  static const RE2 assigned("(" + kSecretEnding + R"(\\?["']? ?[=:] *))" + value, AnyBytes());
  static const RE2 flag(R"(((?:--[\w-]*)" + kSecretEnding + R"(|--token)(?: +|["'], *)))" + value, AnyBytes());
  static const RE2 bearer(R"((\bBearer +)([\w.~+/=-]{8,}))", AnyBytes());
  // All that follows is the key, whatever its scheme or however many cookies it lists.
  static const RE2 header(R"(((?:^|["'\s])(?:[\w-]*-)?(?:authorization|cookie): *)([^\s"'][^\n"']*))", AnyBytes());
  // A slash may be in a password, but digits and a slash are a port and a path.
  static const RE2 password_in_url(R"((://[^\s/:@"]*:)([^\s/"]+|\d*[^\s/"\d][^\s"]*)@)", AnyBytes());
  static const RE2 token_in_url(R"((://)([^\s/:@"]{16,})@)", AnyBytes());
  static const RE2 signed_url(
      R"(((?:[?&]|\\u0026|&amp;)(?:[\w-]*(?:signature|token)|sig|key|awsaccesskeyid)=)([^\s&"'\\]+))", AnyBytes());
  static const RE2 well_known(R"(()\b(hf_[a-z0-9]{30,}|sk-[\w-]{20,}))", AnyBytes());
  static const std::vector<const RE2*> all = {&header,          &assigned,     &flag,       &bearer,
                                              &password_in_url, &token_in_url, &signed_url, &well_known};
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

std::string PercentEncoded(std::string_view text) {
  std::string encoded;
  for (const unsigned char c : text) {
    const bool plain = std::isalnum(c) != 0 || c == '-' || c == '.' || c == '_' || c == '~';
    encoded += plain ? std::string(1, static_cast<char>(c)) : fmt::format("%{:02X}", c);
  }
  return encoded;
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
    if (name == "--header") {
      const auto visit_value = [&](std::size_t from) {
        if (const std::size_t at = words[i].find_first_of(":=", from); at != std::string::npos) visit(i, at + 1);
      };
      if (equals != std::string::npos) visit_value(equals + 1);
      for (; i + 1 < words.size() && !words[i + 1].starts_with('-'); visit_value(0)) ++i;
      continue;
    }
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
  key = Unquoted(Trim(key));
  if (key.size() < kShortestLearnt || SaysThereIsNoKey(key)) return;
  // As a server may echo it: within JSON, or within a URL.
  const std::string quoted = DumpJson(std::string(key), -1);
  const std::string in_json = quoted.substr(1, quoted.size() - 2);
  for (const std::string& form : {std::string(key), in_json, Replaced(in_json, "/", "\\/"), PercentEncoded(key)}) {
    const auto shorter = [&](const std::string& other) { return other.size() < form.size(); };
    if (std::ranges::count(keys_, form) == 0) keys_.insert(std::ranges::find_if(keys_, shorter), form);
  }
  // It may echo a part too: one key of llama-server's list, one cookie's value, or what follows a scheme.
  if (const std::size_t at = key.find_first_of(",;"); at != key.npos) {
    for (const std::string_view part : Split(key, key[at])) Learn(part);
  } else if (const std::size_t end = key.find_first_of(" ="); end != key.npos) {
    if (key.find_first_not_of('=', end) != key.npos) Learn(key.substr(end + 1));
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

std::string Redactor::WithoutLearnt(std::string_view text, std::size_t shortest) const {
  std::string out(text);
  for (const std::string& key : keys_) {
    if (key.size() >= shortest) Blank(out, FindLearnt(out, key));
  }
  return out;
}

std::string Redactor::Text(std::string_view text) const {
  std::string out = WithoutLearnt(text, 0);
  for (const RE2* pattern : KeyPatterns()) Blank(out, FindKeys(out, *pattern));
  return out;
}

std::string Redactor::Field(std::string_view name, std::string_view value) const {
  return IsSecretName(name) && !SaysThereIsNoKey(value) ? std::string(kRedacted) : Text(value);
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
    // A key may be a field's name, as in a table of usage by key.
    const auto names_key = [&](const auto& field) {
      return WithoutLearnt(field.key(), kShortestInsideWords) != field.key();
    };
    if (const auto fields = json.items(); std::any_of(fields.begin(), fields.end(), names_key)) {
      Json renamed = Json::object();
      for (const auto& [name, value] : fields) renamed[WithoutLearnt(name, kShortestInsideWords)] = value;
      return renamed;
    }
  }
  return json;
}

}  // namespace stepscope::secrets
