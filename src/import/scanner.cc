#include "import/scanner.h"

#include <fmt/core.h>

#include "import/limits.h"

namespace stepscope::import {
namespace {

std::size_t SkipSpace(std::string_view text, std::size_t at) {
  while (at < text.size() && IsSpace(text[at])) ++at;
  return at;
}

// Moves past white space and `word`, if that comes next.
bool Follows(std::string_view text, std::size_t& at, std::string_view word) {
  const std::size_t start = SkipSpace(text, at);
  if (!text.substr(start).starts_with(word)) return false;
  at = start + word.size();
  return true;
}

// A string that holds this has run into the next event.
bool OpensWithPhase(std::string_view text, std::size_t at) {
  return Follows(text, at, "{") && Follows(text, at, "\"ph\"") && Follows(text, at, ":");
}

bool EndsBareWord(char c) { return IsSpace(c) || std::string_view(",:{}[]\"").find(c) != std::string_view::npos; }

}  // namespace

bool LooksLikeEventStart(std::string_view text, std::size_t at) {
  if (!Follows(text, at, "{")) return false;
  for (const std::string_view key :
       {"\"ph\"", "\"name\"", "\"args\"", "\"cat\"", "\"pid\"", "\"tid\"", "\"ts\"", "\"dur\"", "\"bp\""}) {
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
    const char c = text_[at_];
    if (c == '\\') {
      ++at_;
    } else if (c == '\0' || (c == '{' && OpensWithPhase(text_, at_))) {
      return Scan::kDamaged;
    } else if (c == '"') {
      const std::size_t next = SkipSpace(text_, at_ + 1);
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
  for (std::size_t end = at_ + 1; end < text_.size(); ++end) {
    if (text_[end] == '\0' || (text_[end] == '{' && OpensWithPhase(text_, end))) return Scan::kDamaged;
    std::size_t ahead = end + 1;
    if (text_[end] == '"' && Follows(text_, ahead, ",") && Follows(text_, ahead, "\"pid\"") &&
        Follows(text_, ahead, ":")) {
      token = text_.substr(at_, end + 1 - at_);
      at_ = end + 1;
      return Scan::kDone;
    }
    // Where the name follows the pid, the search must not run on through the file.
    if (text_[end] == '}' && Follows(text_, ahead, ",") && LooksLikeEventStart(text_, ahead)) return Scan::kDamaged;
  }
  return Scan::kIncomplete;
}

Scan Scanner::Array(int depth) {
  Skip();
  for (char next = 0; Peek(next);) {
    if (next == '}' || next == ':' || OpensWithPhase(text_, at_)) return Scan::kDamaged;
    if (next == ']' || next == ',') {
      Skip();
      if (next == ']') return Scan::kDone;
      continue;
    }
    std::string_view element;
    if (const Scan scan = Value(element, depth + 1); scan != Scan::kDone) return scan;
  }
  return Scan::kIncomplete;
}

Scan Scanner::Value(std::string_view& token, int depth) {
  if (depth > kDeepestNesting) throw LimitExceeded(fmt::format("its JSON is nested over {} deep", kDeepestNesting));
  char next = 0;
  if (!Peek(next)) return Scan::kIncomplete;
  const std::size_t start = at_;
  Scan scan = Scan::kDone;
  if (next == '"') {
    scan = String(loose_);
  } else if (next == '[') {
    scan = Array(depth);
  } else if (next == '{') {
    if (OpensWithPhase(text_, at_)) return Scan::kDamaged;
    scan = Object([&](std::string_view) {
      std::string_view member;
      return Value(member, depth + 1);
    });
  } else {
    while (at_ < text_.size() && !EndsBareWord(text_[at_])) ++at_;
    if (at_ == text_.size()) return Scan::kIncomplete;
  }
  token = text_.substr(start, at_ - start);
  return scan;
}

}  // namespace stepscope::import
