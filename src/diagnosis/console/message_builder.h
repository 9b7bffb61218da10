#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "diagnosis/console/entry.h"
#include "diagnosis/console/patterns.h"

namespace stepscope::console {

// Assembles one message from its lines: a first line, and then any Python tracebacks, chained or grouped. It is a state
// machine over the parts of a traceback. It assumes that one writer's lines arrive in order, although other writers'
// lines may come between them.
class MessageBuilder {
 public:
  // Returns nothing unless the line starts a warning or an error.
  static std::optional<MessageBuilder> Begin(const Line& line, Stream stream, Nanos now, std::int64_t order);

  bool SameWriter(const Line& line, Stream stream) const { return stream == entry_.stream && line.tag == tag_; }
  // Adds a line from the same writer if it belongs to this message, and returns whether it did.
  bool TryAppend(const Line& line, Nanos now);
  // A traceback that still lacks its exception stays open when other ranks write into the middle of it.
  bool unfinished() const { return state_ == State::kFrames || state_ == State::kChained; }
  // Takes an access log's line for a refused request. If this error came from the same process, marks it as that
  // request's and returns true.
  bool AttributeToRequest(const Line& refusal);
  Nanos last_line_ns() const { return entry_.last_ns; }

  // Returns nothing if the rules say that the whole message is harmless.
  std::optional<Entry> Finish() const;
  // Returns a key that is equal for repeats of the message.
  std::string RepeatKey(const Entry& finished) const;

 private:
  enum class State { kMessage, kFrames, kException, kChained };

  MessageBuilder() = default;
  bool Continues(const Line& line) const;
  void Advance(std::string_view body);
  void AddReason(std::string_view body);
  void AppendDetail(std::string_view body);
  ErrorRole RoleOf(const Classification& exception, const Classification& first_line) const;

  Entry entry_;
  State state_ = State::kMessage;
  std::string tag_;
  std::string repeated_header_;  // Empty if the logger puts no header on continuation lines.
  bool had_header_ = false;
  bool grouped_ = false;     // An ExceptionGroup, whose lines have a gutter.
  bool uncaught_ = false;    // The traceback starts at a process's entry point.
  bool of_request_ = false;  // A request handler caught it, or the request was then refused.
  int reason_lines_ = 0;     // How many more lines may hold the reason that the last statement announced.
  int loose_lines_ = 0;      // Consecutive unindented lines, which only their position ties to this message.
  std::string last_frame_;
  // The exceptions and the text after them, which the rules read. Never source code.
  std::vector<std::string> statements_;
  std::vector<std::string> exceptions_;
  // A very long message keeps only its start and its end.
  std::string head_;
  std::deque<std::string> tail_;
  std::size_t tail_bytes_ = 0;
  std::int64_t lines_left_out_ = 0;
};

}  // namespace stepscope::console
