#pragma once

#include <string>
#include <string_view>

#include "base/net/http.h"
#include "serving/load/request.h"

namespace stepscope::load {

// Reads one generation reply, streamed or whole, into a record. Times count from the sending of the request.
class ReplyReader {
 public:
  ReplyReader(Api api, int max_tokens, bool keep_text, Record& record)
      : api_(api), max_tokens_(max_tokens), keep_text_(keep_text), record_(record) {}

  // The bytes may be cut anywhere.
  void Feed(std::string_view bytes, Nanos now);
  void Finish(const net::Response& response, Nanos now);

  // The server has taken at least this many steps for the request.
  int steps() const { return steps_; }

 private:
  struct Event;

  void ReadLine(std::string_view line, Nanos now);
  void ReadEvent(std::string_view json, Nanos now);
  void Count(const Event& event, Nanos now);
  void Fail(std::string error);

  const Api api_;
  const int max_tokens_;
  const bool keep_text_;
  Record& record_;

  std::string pending_;  // An unfinished line, or all of a reply that is no stream.
  enum class Form { kUnknown, kStream, kWhole } form_ = Form::kUnknown;
  int steps_ = 0;
  int timed_tokens_ = 0;
  Nanos last_text_time_ = 0;
  bool has_output_ = false;
  bool has_text_ = false;
  bool ended_ = false;  // By [DONE] or a reason for finishing.
  bool reached_limit_ = false;
};

}  // namespace stepscope::load
