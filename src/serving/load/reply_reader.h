#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/net/http.h"
#include "serving/load/request.h"
#include "serving/load/token_times.h"

namespace stepscope::load {

// Parses one generation reply, either server-sent events or a single JSON document, into a record. Times count from
// when the request was sent.
class ReplyReader {
 public:
  ReplyReader(Api api, int max_tokens, bool keep_text, Record& record)
      : api_(api), max_tokens_(max_tokens), keep_text_(keep_text), record_(record) {}

  // Makes the reader go on after [DONE], for the event in which TensorRT-LLM gives the request's timing.
  void ReadPastDone() { reads_past_done_ = true; }
  // The bytes may be split at any point.
  void Feed(std::string_view bytes, Nanos now);
  // Returns whether nothing more is read, as after [DONE].
  bool is_done() const { return done_ && !reads_past_done_; }
  void Finish(const net::Response& response, Nanos now);
  // Times the tokens that have arrived, instead of Finish(). If there are none, the TTFT stays 0.
  void CutOff(Nanos now);

  // Returns a lower bound on the steps that the server has taken for this request.
  int steps() const { return steps_; }

 private:
  struct Event;

  void ReadLine(std::string_view line, Nanos now);
  void ReadData(std::string_view data, Nanos now);
  void EndEvent();
  void ReadAfterDone(std::string_view data);
  // Returns false if the text is not JSON.
  bool ReadJson(std::string_view json, Nanos now);
  void AddChunk(const Event& event, Nanos now);
  void Fail(std::string error);

  const Api api_;
  const int max_tokens_;
  const bool keep_text_;
  Record& record_;

  std::string pending_;  // An unfinished line, or the whole of a reply that is not streamed.
  std::string data_;     // The data lines of the current event, until they form complete JSON.
  enum class Form { kUnknown, kStream, kWhole } form_ = Form::kUnknown;
  std::vector<Chunk> chunks_;
  int steps_ = 0;
  int counted_ = 0;  // The highest token count that the server has reported.
  bool after_cr_ = false;
  bool is_error_event_ = false;
  bool finished_ = false;  // The server has sent a finish reason.
  bool done_ = false;
  bool reads_past_done_ = false;
  bool reached_limit_ = false;
};

}  // namespace stepscope::load
