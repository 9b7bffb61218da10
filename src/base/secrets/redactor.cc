#include "base/secrets/redactor.h"

#include <fmt/core.h>
#include <re2/re2.h>
#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <optional>

#include "base/core/json.h"
#include "base/core/text.h"
#include "base/secrets/request_text.h"
#include "base/secrets/rules.h"

namespace stepscope::secrets {
namespace {

// A name that ends like this is always a secret's.
const std::string kSecretEnding =
    R"((?:(?:api|access|secret|private|admin|auth|license|watermark)[-_]?keys?|secret|passw(?:or)?d|credentials?|)"
    R"((?:hf|hub|api|auth|access|bearer|session|refresh|github|gh|security)[-_]?token|authorization|--token|)"
    R"(\bx-(?:auth|token|key)|cookie))";

// A name that ends like this may be a secret's, but engines also have tokens, keys and passes that are not secret.
const std::string kPossibleEnding =
    R"((?:[-_](?:keys?|token|pass|pwd|passphrase|pat|dsn|connection[-_]?string)|(?-i:[a-z](?:Key|Token))))";

// A shorter key is found only by its name.
constexpr std::size_t kMinLearntLength = 4;

// Returns whether a key such as "test" could also be a word in a path or a sentence.
bool CouldBeAWord(std::string_view key) {
  constexpr std::size_t kMinDistinctLength = 8, kMaxWordLength = 11;
  const auto is_lower = [](unsigned char c) { return std::islower(c) != 0; };
  return key.size() < kMinDistinctLength || (key.size() <= kMaxWordLength && std::ranges::all_of(key, is_lower));
}

bool IsAlwaysSecretName(std::string_view name) {
  static const RE2 pattern(kSecretEnding + "$", CaselessByteOptions());
  return RE2::PartialMatch({name.data(), name.size()}, pattern);
}

struct KeyPattern {
  explicit KeyPattern(const std::string& expression, bool name_decides = false)
      : pattern(expression, CaselessByteOptions()), check_name(name_decides) {}

  RE2 pattern;      // It has two groups: the text before a key, and the key.
  bool check_name;  // The first group starts with a name, which may be an ordinary one.
};

const std::vector<const KeyPattern*>& KeyPatterns() {
  static const std::string value =
      R"((\[[^\]\n]*\]|\\"[^"\n]*\\"|"(?:[^"\\\n]|\\.)*"|'[^'\n]*'|(?:(?:Bearer|Basic|Token|Api-?Key|Key|Negotiate) +)?[^\s,;&)}'"]+))";
  static const KeyPattern assigned("(" + kSecretEnding + R"(\\?["']? ?[=:] *))" + value);
  static const KeyPattern flag(R"(((?:--[\w-]*)" + kSecretEnding + R"(|--token)(?: +|["'], *)))" + value);
  static const KeyPattern bearer(R"((\bBearer +)([\w.~+/=-]{8,}))");
  // The rest of the header is the key, whatever its scheme and however many cookies it lists.
  static const KeyPattern header(R"(((?:^|["'\s])(?:[\w-]*-)?(?:authorization|cookie): *)([^\s"'][^\n"']*))");
  // A slash may be in a password, but digits and a slash are a port and a path.
  static const KeyPattern password_in_url(R"((://[^\s/:@"]*:)([^\s/"]+|\d*[^\s/"\d][^\s"]*)@)");
  static const KeyPattern token_in_url(R"((://)([^\s/:@"]{16,})@)");
  static const KeyPattern signed_url(
      R"(((?:[?&]|\\u0026|&amp;)(?:[\w-]*(?:signature|token)|sig|key|awsaccesskeyid)=)([^\s&"'\\]+))");
  static const KeyPattern well_known(R"(()\b(hf_[a-z0-9]{30,}|sk-[\w-]{20,}))");
  static const KeyPattern maybe_assigned(R"(([\w-]*)" + kPossibleEnding + R"(\\?["']? ?[=:] *))" + value, true);
  static const KeyPattern maybe_flag(R"((--[\w-]*)" + kPossibleEnding + R"((?: +|["'], *)))" + value, true);
  static const std::vector<const KeyPattern*> all = {&header,          &assigned,     &flag,       &bearer,
                                                     &password_in_url, &token_in_url, &signed_url, &well_known,
                                                     &maybe_assigned,  &maybe_flag};
  return all;
}

// This is one quick search that rules out most lines.
bool MayHoldKey(std::string_view text) {
  static const Pattern kAny = [] {
    std::vector<std::string> expressions;
    for (const KeyPattern* each : KeyPatterns()) expressions.push_back(each->pattern.pattern());
    return Pattern(Join(expressions, "|"), Pattern::Case::kIgnored);
  }();
  return kAny.FoundIn(text);
}

std::string_view Unquoted(std::string_view value) {
  for (const std::string_view quote : {"\\\"", "\"", "'"}) {
    if (value.size() >= 2 * quote.size() && value.starts_with(quote) && value.ends_with(quote)) {
      return value.substr(quote.size(), value.size() - 2 * quote.size());
    }
  }
  return value;
}

bool IsPlaceholder(std::string_view value) {
  // The list includes words that may follow a flag's name in a sentence.
  constexpr std::string_view kOrdinary = " none null true false [] and for if in is not on or to was when with ";
  return value.empty() || value == kRedacted || value.starts_with("--") ||
         Contains(kOrdinary, " " + Lower(value) + " ");
}

bool HoldsKey(std::string_view name, std::string_view value) {
  static const Pattern kCountOrSpecialToken(R"(^(?:-?\d{1,5}(?:\.\d+)?\.?$|<))");
  return IsSecretName(name) && !IsPlaceholder(value) &&
         (IsAlwaysSecretName(name) || !kCountOrSpecialToken.FoundIn(value));
}

// Returns the keys that the pattern finds, as views into the text.
std::vector<std::string_view> FindKeys(std::string_view text, const KeyPattern& key_pattern) {
  std::vector<std::string_view> keys;
  re2::StringPiece rest(text.data(), text.size());
  re2::StringPiece prefix, key;
  while (RE2::FindAndConsume(&rest, key_pattern.pattern, &prefix, &key)) {
    const std::string_view bare = Unquoted({key.data(), key.size()}), words(prefix.data(), prefix.size());
    if (key_pattern.check_name ? HoldsKey(words.substr(0, words.find_first_of("\\\"' =:")), bare)
                               : !IsPlaceholder(bare))
      keys.push_back(bare);
  }
  return keys;
}

// Returns whether the text calls the word at this position a key, as in "wrong API key: test".
bool IsCalledAKey(std::string_view text, std::size_t at, std::size_t size) {
  constexpr std::size_t kLookBack = 40;
  static const Pattern kBefore(
      R"((?:keys?|token|secret|password|credentials?|bearer|auth\w*)(?: is| was| provided| given)?[\s:='"\\(\[]+$)",
      Pattern::Case::kIgnored);
  static const Pattern kWordGoesOn(R"(^(?:[\w/-]|\.\w))");
  const std::size_t from = at - std::min(at, kLookBack);
  return kBefore.FoundIn(text.substr(from, at - from)) && !kWordGoesOn.FoundIn(text.substr(at + size, 2));
}

std::vector<std::string_view> FindLearnt(std::string_view text, std::string_view key) {
  std::vector<std::string_view> found;
  for (std::size_t at = text.find(key); at != text.npos; at = text.find(key, at + key.size())) {
    if (!CouldBeAWord(key) || IsCalledAKey(text, at, key.size())) found.push_back(text.substr(at, key.size()));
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

void RedactParts(std::string& text, const std::vector<std::string_view>& parts) {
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
      if (IsAlwaysSecretName(name) || HoldsKey(name, words[i].substr(equals + 1))) visit(i, equals + 1);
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
  static const Pattern kPossible(R"(\w)" + kPossibleEnding + "$", Pattern::Case::kIgnored);
  return IsAlwaysSecretName(name) || (kPossible.FoundIn(name) && !PrivacyRules().ordinary_name.FoundIn(name));
}

bool MayNameSecret(std::string_view name) {
  static const RE2 pattern(R"(api.?key|secret|password|credential|authorization|)"
                           R"((?:^|\.)(?:token|key|(?:basic_?)?auth|pwd|pass|passphrase|dsn)$)",
                           CaselessByteOptions());
  return IsSecretName(name) || RE2::PartialMatch({name.data(), name.size()}, pattern);
}

void Redactor::Learn(std::string_view key) {
  key = Unquoted(Trim(key));
  if (key.size() < kMinLearntLength || IsPlaceholder(key)) return;
  // A server may echo the key inside JSON or inside a URL, so those forms are learnt too.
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
    for (const KeyPattern* pattern : KeyPatterns()) {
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

std::string Redactor::WithoutLearnt(std::string_view text) const {
  std::string out(text);
  for (const std::string& key : keys_) RedactParts(out, FindLearnt(out, key));
  return out;
}

std::string Redactor::WithoutKeys(std::string_view text) const {
  std::string out = WithoutLearnt(text);
  if (!MayHoldKey(out)) return out;
  for (const KeyPattern* pattern : KeyPatterns()) RedactParts(out, FindKeys(out, *pattern));
  return out;
}

std::string Redactor::Text(std::string_view text) const {
  RequestTextFilter filter;
  std::vector<std::string> kept;
  for (const std::string_view line : Split(text, '\n')) {
    if (const std::optional<std::string> clean = filter.Line(line)) kept.push_back(WithoutKeys(*clean));
  }
  return Join(kept, "\n");
}

std::string Redactor::Field(std::string_view name, std::string_view value) const {
  if (HoldsKey(name, value)) return std::string(kRedacted);
  return IsRequestField(name) && !value.empty() ? std::string(kLeftOut) : Text(value);
}

Json Redactor::Messages(Json json) const {
  if (json.is_string()) return Text(json.get_ref<const std::string&>());
  if (!json.is_structured()) return json;
  for (auto item = json.begin(); item != json.end(); ++item) {
    const bool has_content = json.is_object() && (item->is_string() || item->is_structured());
    if (has_content && IsSecretName(item.key())) {
      *item = kRedacted;
    } else if (has_content && IsRequestField(item.key())) {
      *item = kLeftOut;
    } else {
      *item = Messages(std::move(*item));
    }
  }
  return json;
}

std::vector<std::string> Redactor::CommandLine(const std::vector<std::string>& words) const {
  std::vector<std::string> out = words;
  ForEachKeyWord(words, [&](std::size_t index, std::size_t offset) {
    out[index] = words[index].substr(0, offset).append(kRedacted);
  });
  for (std::string& word : out) word = WithoutKeys(word);
  return out;
}

Json Redactor::Value(Json json) const {
  if (json.is_string()) return WithoutKeys(json.get_ref<const std::string&>());
  if (json.is_array()) {
    const auto is_text = [](const Json& item) { return item.is_string(); };
    // A list of strings may be a command line.
    if (std::all_of(json.begin(), json.end(), is_text)) return CommandLine(json.get<std::vector<std::string>>());
    for (Json& item : json) item = Value(std::move(item));
  } else if (json.is_object()) {
    for (auto field = json.begin(); field != json.end(); ++field) {
      const bool holds_key = field->is_number()
                                 ? IsAlwaysSecretName(field.key())
                                 : IsSecretName(field.key()) && !field->is_null() && !field->is_boolean();
      *field = holds_key ? Json(kRedacted) : Value(std::move(*field));
    }
    // A key may be a field's name, as in a table of usage by key.
    const auto names_key = [&](const auto& field) { return WithoutLearnt(field.key()) != field.key(); };
    if (const auto fields = json.items(); std::any_of(fields.begin(), fields.end(), names_key)) {
      Json renamed = Json::object();
      for (const auto& [name, value] : fields) renamed[WithoutLearnt(name)] = value;
      return renamed;
    }
  }
  return json;
}

}  // namespace stepscope::secrets
