#include "serving/load/reply_reader.h"

#include <simdjson.h>

#include <algorithm>

#include "base/core/text.h"

namespace stepscope::load {
namespace {

using Element = simdjson::simdjson_result<simdjson::dom::element>;

constexpr std::size_t kLongestEvent = std::size_t{256} << 20;
// Guards memory against an absurd count.
constexpr int kMostTokensInAChunk = 1 << 16;

std::string_view StringOf(Element element) {
  std::string_view text;
  return element.get(text) == simdjson::SUCCESS ? text : std::string_view();
}

void ReadCount(Element element, std::optional<int>& count) {
  std::int64_t number = 0;
  if (element.get(number) == simdjson::SUCCESS && number >= 0 && number <= INT32_MAX) count = static_cast<int>(number);
}

bool HasValue(Element element) { return element.error() == simdjson::SUCCESS && !element.is_null(); }

}  // namespace

// The views last until the next event is parsed.
struct ReplyReader::Event {
  bool has_output = false;
  std::string_view text;
  std::string_view finish_reason;
};

void ReplyReader::Feed(std::string_view bytes, Nanos now) {
  if (form_ == Form::kUnknown) {
    bytes.remove_prefix(std::min(bytes.find_first_not_of(" \t\r\n"), bytes.size()));
    if (bytes.empty()) return;
    form_ = bytes[0] == '{' || bytes[0] == '[' ? Form::kWhole : Form::kStream;
  }
  for (std::size_t end = 0; form_ == Form::kStream && (end = bytes.find('\n')) != bytes.npos;) {
    ReadLine(pending_.empty() ? bytes.substr(0, end) : std::string_view(pending_.append(bytes.substr(0, end))), now);
    pending_.clear();
    bytes.remove_prefix(end + 1);
  }
  if (pending_.size() > kLongestEvent) return Fail("an event of the reply has no end");
  pending_.append(bytes);
}

void ReplyReader::ReadLine(std::string_view line, Nanos now) {
  if (line.starts_with("error:")) return Fail("the server reported an error: " + ValidUtf8(Trim(line.substr(6))));
  if (!line.starts_with("data:")) return;
  record_.latency = now;
  const std::string_view data = Trim(line.substr(5));
  if (data == "[DONE]") {
    ended_ = true;
  } else if (!data.empty()) {
    ReadEvent(data, now);
  }
}

void ReplyReader::ReadEvent(std::string_view json, Nanos now) {
  // Reused, so that an event costs no allocation.
  thread_local simdjson::dom::parser parser;
  thread_local std::string padded;
  padded.assign(json).append(simdjson::SIMDJSON_PADDING, ' ');
  Element root = parser.parse(padded.data(), json.size(), /*realloc_if_needed=*/false);
  if (root.error() == simdjson::SUCCESS && root.is_array()) root = root.at(0);  // As TokenSpeed's gateway answers.
  if (root.error() != simdjson::SUCCESS) return Fail("the reply is not valid JSON");

  if (const Element error = root["error"]; HasValue(error) || StringOf(root["object"]) == "error") {
    std::string_view message = StringOf(error);
    if (message.empty()) message = StringOf(HasValue(error) ? error["message"] : root["message"]);
    return Fail("the server reported an error: " + std::string(message.empty() ? json : message));
  }

  Event event;
  const Element counts = root[api_ == Api::kNative ? "meta_info" : "usage"];
  if (api_ == Api::kNative) {
    const Element reason = counts["finish_reason"];
    event = {HasValue(counts) || HasValue(root["text"]), StringOf(root["text"]), StringOf(reason["type"])};
    if (event.finish_reason.empty()) event.finish_reason = StringOf(reason);
    ReadCount(counts["cached_tokens"], record_.cached_tokens);
  } else if (const Element choice = root["choices"].at(0); HasValue(choice)) {
    event = {true, StringOf(choice["text"]), StringOf(choice["finish_reason"])};
    const Element message = choice[form_ == Form::kStream ? "delta" : "message"];
    for (const char* field : {"content", "reasoning_content", "reasoning"}) {
      if (event.text.empty()) event.text = StringOf(message[field]);
    }
  }
  ReadCount(counts["prompt_tokens"], record_.input_tokens);
  ReadCount(counts["completion_tokens"], record_.output_tokens);
  ReadCount(counts["prompt_tokens_details"]["cached_tokens"], record_.cached_tokens);
  if (event.has_output) Count(event, now);
}

void ReplyReader::Count(const Event& event, Nanos now) {
  // A reply that never has text, as when all its tokens are special ones, is timed by its first event.
  if (!std::exchange(has_output_, true)) record_.ttft = now;
  ended_ = ended_ || !event.finish_reason.empty();
  reached_limit_ = reached_limit_ || event.finish_reason == "length";
  if (event.finish_reason == "abort" || event.finish_reason == "error") Fail("the server aborted the request");

  const int new_tokens = api_ == Api::kNative && record_.output_tokens ? *record_.output_tokens - timed_tokens_ : 1;
  // Without text, a chat event may be the role alone, and a last event the reason alone.
  if (new_tokens > 0 && (!event.text.empty() || (api_ != Api::kChat && event.finish_reason.empty()))) ++steps_;
  if (event.text.empty()) return;

  if (keep_text_) {
    // SGLang repeats the text so far, unless it was launched with --incremental-streaming-output.
    const bool cumulative = api_ == Api::kNative && event.text.starts_with(record_.text);
    cumulative ? record_.text.assign(event.text) : record_.text.append(event.text);
  }
  if (!std::exchange(has_text_, true)) {
    record_.ttft = now;
  } else if (new_tokens > 0) {
    record_.itls.insert(record_.itls.end(), std::min(new_tokens, kMostTokensInAChunk),
                        (now - last_text_time_) / new_tokens);
  } else {
    return;
  }
  timed_tokens_ += new_tokens;
  last_text_time_ = now;
}

void ReplyReader::Finish(const net::Response& response, Nanos now) {
  record_.status = response.status;
  if (response.failure != net::Failure::kNone && form_ != Form::kUnknown && !response.timed_out) {
    Fail("the stream was cut short: " + response.error);
  } else if (!response.ok()) {
    Fail(response.Describe());
  } else if (form_ == Form::kWhole) {
    record_.latency = now;
    ReadEvent(pending_, now);
  } else {
    ReadLine(pending_, now);
    if (!ended_) Fail("the stream was cut short: it ended without a last event");
  }
  if (!has_output_) Fail("the reply holds no output");
  if (!record_.ok()) return;
  steps_ = std::max(steps_, 1);
  if (!record_.output_tokens && reached_limit_) record_.output_tokens = max_tokens_;
}

void ReplyReader::Fail(std::string error) {
  if (record_.ok()) record_.error = std::move(error);
}

}  // namespace stepscope::load
