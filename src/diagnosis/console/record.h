#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "diagnosis/console/entry.h"
#include "diagnosis/console/patterns.h"

namespace stepscope::console {

// One message as it arrives line by line: a first line, then perhaps tracebacks, chained or grouped.
class Record {
 public:
  // Nothing where the line begins no warning or error.
  static std::optional<Record> Begin(const Line& line, Stream stream, Nanos now, std::int64_t order);

  bool SameWriter(const Line& line, Stream stream) const { return stream == entry_.stream && line.tag == tag_; }
  // Adds a line of the same writer if it belongs to this message.
  bool Take(const Line& line, Nanos now);
  // A traceback that lacks its exception outlives the lines that other ranks write into the middle of it.
  bool unfinished() const { return state_ == State::kFrames || state_ == State::kChained; }
  // The access log says that this process has refused a request. Returns whether the message is that process's.
  bool BlameOnRequest(const Line& refusal);
  Nanos last_line_ns() const { return entry_.last_ns; }

  // Nothing where the rules say that the whole message is harmless.
  std::optional<Entry> Finish() const;
  // Equal for repeats.
  std::string FoldKey(const Entry& finished) const;

 private:
  enum class State { kMessage, kFrames, kException, kChained };

  Record() = default;
  bool Belongs(const Line& line) const;
  void Advance(std::string_view body);
  void AddReason(std::string_view body);
  void Keep(std::string_view body);
  Role RoleOf(const Meaning& exception, const Meaning& first_line) const;

  Entry entry_;
  State state_ = State::kMessage;
  std::string tag_;
  std::string repeated_header_;  // Empty where the further lines come bare.
  bool had_header_ = false;
  bool grouped_ = false;     // An ExceptionGroup, whose lines have a gutter.
  bool uncaught_ = false;    // The traceback starts at a process's entry point.
  bool of_request_ = false;  // A request handler caught it, or the request was then refused.
  int reason_lines_ = 0;     // How many of the next lines may hold the reason that the last statement only announced.
  int loose_lines_ = 0;      // Unindented lines in a row, which only their place ties to this message.
  std::string last_frame_;
  std::vector<std::string> statements_;  // Exceptions and the text after them: what rules read. Never source lines.
  std::vector<std::string> exceptions_;
  // An endless message keeps its start and its end.
  std::string head_;
  std::deque<std::string> tail_;
  std::size_t tail_bytes_ = 0;
  std::int64_t lines_left_out_ = 0;
};

}  // namespace stepscope::console
