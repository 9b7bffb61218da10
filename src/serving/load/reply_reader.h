#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/net/http.h"
#include "serving/load/request.h"
#include "serving/load/token_times.h"

namespace stepscope::load {

// Reads one generation reply, streamed or whole, into a record. Times count from the sending of the request.
class ReplyReader {
 public:
  ReplyReader(Api api, int max_tokens, bool keep_text, Record& record)
      : api_(api), max_tokens_(max_tokens), keep_text_(keep_text), record_(record) {}

  // The bytes may be cut anywhere.
  void Feed(std::string_view bytes, Nanos now);
  // The stream has said [DONE], so nothing more of it is read.
  bool is_done() const { return done_; }
  void Finish(const net::Response& response, Nanos now);

  // The server has taken at least this many steps for the request.
  int steps() const { return steps_; }

 private:
  struct Event;

  void ReadLine(std::string_view line, Nanos now);
  void ReadData(std::string_view data, Nanos now);
  void EndEvent();
  // False where it is not JSON.
  bool ReadJson(std::string_view json, Nanos now);
  void Count(const Event& event, Nanos now);
  void Fail(std::string error);

  const Api api_;
  const int max_tokens_;
  const bool keep_text_;
  Record& record_;

  std::string pending_;  // An unfinished line, or all of a reply that is no stream.
  std::string data_;     // The event's lines of data that are not yet whole JSON.
  enum class Form { kUnknown, kStream, kWhole } form_ = Form::kUnknown;
  std::vector<Chunk> chunks_;
  int steps_ = 0;
  int counted_ = 0;  // The server's highest count.
  bool after_cr_ = false;
  bool is_error_event_ = false;
  bool finished_ = false;  // By a reason for finishing.
  bool done_ = false;
  bool reached_limit_ = false;
};

}  // namespace stepscope::load
