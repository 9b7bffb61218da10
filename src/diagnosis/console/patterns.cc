#include "diagnosis/console/patterns.h"

#include <re2/re2.h>
#include <re2/set.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cstring>
#include <memory>
#include <stdexcept>
#include <vector>

#include "base/core/numbers.h"
#include "base/core/pattern.h"
#include "base/core/text.h"
#include "knowledge/engines/engine.h"

namespace stepscope::console {
namespace {

// Latin-1 makes every byte a character, so that invalid UTF-8 cannot hide an error.
RE2::Options ByteOptions() {
  RE2::Options options(RE2::Latin1);
  options.set_max_mem(4 << 20);
  return options;
}

struct Prefix {
  enum Kind { kHeader, kTag, kNoise };
  Kind kind = kHeader;
  const engines::ConsolePrefix* traits = nullptr;
  std::unique_ptr<RE2> pattern;

  // A tag without groups is a timestamp from a log collector, which says nothing about the writer.
  bool IsStamp() const { return kind == kTag && pattern->NumberOfCapturingGroups() == 0; }
};

std::vector<int> Matches(const RE2::Set& set, std::string_view text) {
  std::vector<int> found;
  set.Match({text.data(), text.size()}, &found);
  std::sort(found.begin(), found.end());
  return found;
}

struct Patterns {
  Patterns() {
    // The engines' own patterns come first, because they are more specific.
    for (const engines::Engine& engine : engines::AllEngines()) Load(engine.console);
    Load(engines::CommonConsole());
    if (!prefix_set.Compile() || !rule_set.Compile() || !info_set.Compile())
      throw std::logic_error("the console patterns are too large");
  }

  const Prefix* FirstPrefix(std::string_view text) const {
    const std::vector<int> found = Matches(prefix_set, text);
    if (found.empty()) return nullptr;
    // A time followed by a level is one header, unless the level starts a header of its own.
    for (const int index : found) {
      re2::StringPiece rest(text.data(), text.size());
      const Prefix& prefix = prefixes[index];
      if (prefix.IsStamp() && RE2::Consume(&rest, *prefix.pattern) && prefix_set.Match(rest, nullptr)) return &prefix;
    }
    return &prefixes[found.front()];
  }

  static std::string Add(RE2::Set& set, const Pattern& pattern) {
    std::string expression(pattern.expression());
    if (std::string error; set.Add(expression, &error) < 0) throw std::logic_error(expression + ": " + error);
    return expression;
  }

  void Load(const engines::ConsoleTraits& console) {
    const auto add_prefixes = [&](const std::vector<engines::ConsolePrefix>& list, Prefix::Kind kind) {
      for (const engines::ConsolePrefix& prefix : list) {
        prefixes.push_back({kind, &prefix, std::make_unique<RE2>(Add(prefix_set, prefix.pattern), ByteOptions())});
      }
    };
    add_prefixes(console.headers, Prefix::kHeader);
    add_prefixes(console.tags, Prefix::kTag);
    add_prefixes(console.noise, Prefix::kNoise);
    for (const engines::ConsoleRule& rule : console.rules) {
      Add(rule_set, rule.pattern);
      rules.push_back(&rule);
      if (rule.also_info) Add(info_set, rule.pattern);
    }
  }

  RE2::Set prefix_set{ByteOptions(), RE2::ANCHOR_START};
  RE2::Set rule_set{ByteOptions(), RE2::UNANCHORED};
  RE2::Set info_set{ByteOptions(), RE2::UNANCHORED};
  std::vector<Prefix> prefixes;
  std::vector<const engines::ConsoleRule*> rules;
};

const Patterns& AllPatterns() {
  static const Patterns patterns;
  return patterns;
}

// Copies the prefix's named groups into the line, and returns the prefix's length.
std::size_t Capture(const RE2& pattern, Line& line) {
  std::array<re2::StringPiece, 8> groups;
  const int wanted = std::min<int>(groups.size(), pattern.NumberOfCapturingGroups() + 1);
  const re2::StringPiece text(line.body.data(), line.body.size());
  if (!pattern.Match(text, 0, text.size(), RE2::ANCHOR_START, groups.data(), wanted)) return 0;
  for (const auto& [name, index] : pattern.NamedCapturingGroups()) {
    if (index >= wanted || groups[index].empty()) continue;
    const std::string_view value = Trim({groups[index].data(), groups[index].size()});
    if (name == "level") line.level = ParseLevel(value);
    if (name == "process") line.process = value;
    if (name == "server") line.server = value;
    if (name == "logger") line.logger = value;
    if (const auto pid = LeadingNumber<int>(value); pid && name == "pid") line.pid = pid;
  }
  return groups[0].size();
}

}  // namespace

std::optional<Level> ParseLevel(std::string_view word) {
  if (word.empty()) return std::nullopt;
  const std::string_view errors = "EeFfCc";  // Error, fatal, critical.
  if (errors.find(word[0]) != errors.npos) return Level::kError;
  return word[0] == 'W' || word[0] == 'w' ? Level::kWarning : Level::kInfo;
}

Line ParseLine(std::string_view text) {
  constexpr int kMaxPrefixes = 8;
  Line line{.body = text, .output = text};
  const char* header_start = nullptr;
  for (int i = 0; i < kMaxPrefixes; ++i) {
    const Prefix* prefix = AllPatterns().FirstPrefix(line.body);
    const char* const server_before = line.server.data();
    const std::size_t length = prefix ? Capture(*prefix->pattern, line) : 0;
    if (length == 0) break;
    const std::string_view taken = line.body.substr(0, length);
    line.body.remove_prefix(length);
    if (prefix->kind == Prefix::kTag && !prefix->IsStamp()) line.tag += Trim(taken);
    if (!header_start && (prefix->IsStamp() || line.server.data() != server_before)) line.output = line.body;
    if (prefix->kind == Prefix::kNoise) {
      line = Line{.body = line.body, .server = line.server, .output = line.body};
      header_start = nullptr;
    }
    if (prefix->kind == Prefix::kHeader) {
      if (!header_start) header_start = taken.data();
      line.header = {header_start, taken.data() + length};
      line.header_repeats = prefix->traits->repeats;
      line.logs_tracebacks = !prefix->traits->no_tracebacks;
      if (line.level) break;  // What follows a level is the message, whatever it looks like.
    }
  }
  return line;
}

Classification Classify(std::string_view body) {
  Classification match;
  for (const int index : Matches(AllPatterns().rule_set, body)) {
    const engines::ConsoleRule& rule = *AllPatterns().rules[index];
    if (!match.level) match.level = rule.level;
    if (!match.role) match.role = rule.role;
    if (!match.error_class) match.error_class = rule.error_class;
    if (match.advice.empty()) match.advice = rule.advice;
    match.is_death |= rule.death;
  }
  return match;
}

bool OverridesInfoLevel(std::string_view body) {
  return AllPatterns().info_set.Match({body.data(), body.size()}, nullptr);
}

std::string_view RemoveEscapes(std::span<char> text) {
  std::string_view rest(text.data(), text.size());
  char* kept_end = text.data();
  while (!rest.empty()) {
    const std::size_t escape = std::min(rest.find('\x1b'), rest.size());
    std::memmove(kept_end, rest.data(), escape);
    kept_end += escape;
    std::size_t end = escape + 1;
    if (end < rest.size() && rest[end] == '[') {
      for (++end; end < rest.size() && rest[end] >= ' ' && rest[end] < '@';) ++end;
    }
    rest.remove_prefix(std::min(end + 1, rest.size()));
  }
  return {text.data(), kept_end};
}

std::string WithoutEscapes(std::string_view text) {
  std::string plain(text);
  plain.resize(RemoveEscapes(plain).size());
  return plain;
}

std::string MaskNumbers(std::string_view text) {
  constexpr std::size_t kMaxLength = 160;
  const auto in_word = [](unsigned char c) { return std::isalnum(c) != 0; };
  const auto is_digit = [](unsigned char c) { return std::isdigit(c) != 0; };
  std::string shape;
  for (auto at = text.begin(); at != text.end() && shape.size() < kMaxLength;) {
    const auto end = in_word(*at) ? std::find_if_not(at, text.end(), in_word) : at + 1;
    if (std::any_of(at, end, is_digit)) {
      shape += '#';
    } else {
      shape.append(at, end);
    }
    at = end;
  }
  return shape;
}

}  // namespace stepscope::console
