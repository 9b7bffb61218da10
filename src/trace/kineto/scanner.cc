#include "trace/kineto/scanner.h"

#include <fmt/core.h>

#include "trace/kineto/bytes.h"
#include "trace/kineto/tokens.h"
#include "trace/model/reading.h"

namespace stepscope::kineto {
namespace {

std::size_t SkipSpace(std::string_view text, std::size_t at) {
  while (at < text.size() && IsSpace(text[at])) ++at;
  return at;
}

// If `word` comes next after any white space, moves `at` past it and returns true.
bool Follows(std::string_view text, std::size_t& at, std::string_view word) {
  const std::size_t start = SkipSpace(text, at);
  if (!text.substr(start).starts_with(word)) return false;
  at = start + word.size();
  return true;
}

bool EndsBareWord(char c) { return IsSpace(c) || c == ',' || c == ':' || c == '{' || c == '}' || c == '[' || c == ']'; }

}  // namespace

std::size_t SkipSeparators(std::string_view text, std::size_t at) {
  while (at < text.size() && (IsSpace(text[at]) || text[at] == ',')) ++at;
  return at;
}

bool OpensWithPhase(std::string_view text, std::size_t at) {
  return Follows(text, at, "{") && Follows(text, at, "\"ph\"") && Follows(text, at, ":");
}

bool LooksLikeEventStart(std::string_view text, std::size_t at) {
  if (!Follows(text, at, "{")) return false;
  for (const std::string_view key : {"\"ph\"", "\"name\"", "\"args\"", "\"cat\"", "\"pid\"", "\"tid\"", "\"ts\"",
                                     "\"dur\"", "\"bp\"", "\"id\"", "\"s\""}) {
    if (Follows(text, at, key)) return Follows(text, at, ":");
  }
  return false;
}

bool Scanner::Peek(char& next) {
  at_ = SkipSpace(text_, at_);
  if (at_ >= text_.size()) return false;
  next = text_[at_];
  return true;
}

Scan Scanner::Key(std::string_view& key) {
  if (text_[at_] != '"') return Scan::kDamaged;
  const std::size_t start = at_ + 1;
  if (const Scan scan = String(false); scan != Scan::kDone) return scan;
  key = text_.substr(start, at_ - 1 - start);
  char next = 0;
  if (!Peek(next)) return Scan::kIncomplete;
  Skip();
  return next == ':' ? Scan::kDone : Scan::kDamaged;
}

Scan Scanner::String(bool loose) {
  for (++at_; at_ < text_.size(); ++at_) {
    at_ = SkipPlainText(&text_[at_], text_.data() + text_.size()) - text_.data();
    if (at_ == text_.size()) break;
    const char c = text_[at_];
    if (c == '\\') {
      ++at_;
    } else if (c == '\0' || (c == '{' && OpensWithPhase(text_, at_))) {
      return Scan::kDamaged;  // The string has run into a hole or into the next event.
    } else if (c == '"') {
      const std::size_t next = loose ? SkipSpace(text_, at_ + 1) : 0;
      if (loose && next == text_.size()) break;
      if (loose && text_[next] != ',' && text_[next] != '}' && text_[next] != ']') continue;
      ++at_;
      return Scan::kDone;
    }
  }
  return Scan::kIncomplete;
}

Scan Scanner::NameUpToPid(std::string_view& token) {
  char next = 0;
  if (!Peek(next)) return Scan::kIncomplete;
  if (next != '"') return Scan::kDamaged;
  const std::size_t start = at_;
  for (++at_; at_ < text_.size(); ++at_) {
    const char c = text_[at_];
    if (c == '\0' || (c == '{' && OpensWithPhase(text_, at_))) return Scan::kDamaged;
    std::size_t ahead = at_ + 1;
    if (c == '"' && Follows(text_, ahead, ",") && Follows(text_, ahead, "\"pid\"") && Follows(text_, ahead, ":")) {
      token = text_.substr(start, ++at_ - start);
      return Scan::kDone;
    }
    // If the name comes after the pid, stop at the next event rather than search the whole file.
    if (c == '}' && Follows(text_, ahead, ",") && LooksLikeEventStart(text_, ahead)) return Scan::kDamaged;
  }
  return Scan::kIncomplete;
}

Scan Scanner::BareWord() {
  for (bool escaped = false; at_ < text_.size(); ++at_) {
    const char c = text_[at_];
    if (EndsBareWord(c)) return Scan::kDone;
    if (c == '\0') return Scan::kDamaged;
    if (c == '"' && !escaped) return String(false);
    escaped = c == '\\' && !escaped;
  }
  return Scan::kIncomplete;
}

Scan Scanner::Array(int depth) {
  Skip();
  bool separated = true;
  for (char next = 0; Peek(next);) {
    if (next == ']' || next == ',') {
      Skip();
      if (next == ']') return Scan::kDone;
      separated = true;
      continue;
    }
    if (next == '}' || next == ':' || !separated) return Scan::kDamaged;
    std::string_view element;
    if (const Scan scan = Value(element, depth + 1); scan != Scan::kDone) return scan;
    separated = false;
  }
  return Scan::kIncomplete;
}

// An event cannot contain another. If it seems to, the outer event was cut short.
Scan Scanner::NestedObject(int depth) {
  bool phase = false;
  bool process = false;
  bool time = false;
  const Scan scan = Object([&](std::string_view key) {
    phase |= Equals(key, "ph");
    process |= Equals(key, "pid");
    time |= Equals(key, "ts");
    std::string_view member;
    return Value(member, depth + 1);
  });
  return scan == Scan::kDone && phase && process && time ? Scan::kDamaged : scan;
}

Scan Scanner::Value(std::string_view& token, int depth) {
  if (depth > kMaxNesting) throw model::LimitExceeded(fmt::format("its JSON is nested over {} deep", kMaxNesting));
  char next = 0;
  if (!Peek(next)) return Scan::kIncomplete;
  const std::size_t start = at_;
  Scan scan = Scan::kDone;
  if (next == '"') {
    scan = String(loose_);
  } else if (next == '[') {
    scan = Array(depth);
  } else {
    scan = next == '{' ? NestedObject(depth) : BareWord();
  }
  token = text_.substr(start, at_ - start);
  return scan;
}

}  // namespace stepscope::kineto
