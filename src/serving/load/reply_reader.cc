#include "serving/load/reply_reader.h"

#include <simdjson.h>

#include <algorithm>

#include "base/core/text.h"
#include "diagnosis/requests/read_timing.h"
#include "diagnosis/requests/table.h"

namespace stepscope::load {
namespace {

using Element = simdjson::simdjson_result<simdjson::dom::element>;

constexpr std::size_t kMaxEventBytes = std::size_t{256} << 20;
// A multi-line event is parsed again after each line. Beyond this size, parsing waits for the end of the event.
constexpr std::size_t kMaxReparsedBytes = 1 << 16;

std::string_view StringOf(Element element) {
  std::string_view text;
  return element.get(text) == simdjson::SUCCESS ? text : std::string_view();
}

bool ReadCount(Element element, std::optional<int>& count) {
  std::int64_t number = 0;
  if (element.get(number) != simdjson::SUCCESS || number < 0 || number > INT32_MAX) return false;
  count = static_cast<int>(number);
  return true;
}

bool HasValue(Element element) { return element.error() == simdjson::SUCCESS && !element.is_null(); }

int LengthOf(Element element) {
  simdjson::dom::array list;
  return element.get(list) == simdjson::SUCCESS ? static_cast<int>(list.size()) : 0;
}

// Returns whether the value holds a non-empty string or list at any depth.
bool HasContent(simdjson::dom::element value) {
  if (simdjson::dom::array list; value.get(list) == simdjson::SUCCESS) return list.size() > 0;
  simdjson::dom::object object;
  if (value.get(object) != simdjson::SUCCESS) return !StringOf(simdjson::dom::element(value)).empty();
  for (const auto [key, member] : object) {
    if (HasContent(member)) return true;
  }
  return false;
}

// The result is valid until the next call.
Element ParseEvent(std::string_view json) {
  // These are reused, so that an event needs no allocation.
  thread_local simdjson::dom::parser parser;
  thread_local std::string padded;
  padded.assign(json).append(simdjson::SIMDJSON_PADDING, ' ');
  return parser.parse(padded.data(), json.size(), /*realloc_if_needed=*/false);
}

// Returns the position of the first CR or LF.
std::size_t LineEnd(std::string_view bytes) {
  const std::size_t lf = bytes.find('\n');
  return std::min(lf, bytes.substr(0, lf).find('\r'));
}

}  // namespace

// The string views are valid until the next event is parsed.
struct ReplyReader::Event {
  bool has_choice = false;
  bool has_output = false;
  bool has_role = false;
  std::string_view text;
  std::string_view finish_reason;
  int total = -1, listed = 0;

  void ReadMessage(Element message) {
    simdjson::dom::object fields;
    if (message.get(fields) != simdjson::SUCCESS) return;
    for (const auto [key, value] : fields) {
      const bool filled = HasContent(value);
      (key == "role" ? has_role : has_output) |= filled;
      const bool is_text = key == "content" || (text.empty() && (key == "reasoning_content" || key == "reasoning"));
      if (filled && is_text) text = StringOf(simdjson::dom::element(value));
    }
  }

  void ReadChoice(Element choice) {
    simdjson::dom::object fields;
    if (choice.get(fields) != simdjson::SUCCESS) return;
    has_choice = true;
    for (auto [key, value] : fields) {
      if (value.is_null()) continue;
      const Element field = simdjson::dom::element(value);
      if (key == "text") text = StringOf(field);
      if (key == "finish_reason") finish_reason = StringOf(field);
      if (key == "delta" || key == "message") ReadMessage(field);
      if (key == "token_ids") listed = LengthOf(field);
      if (key == "logprobs") listed = std::max({listed, LengthOf(field["content"]), LengthOf(field["tokens"])});
    }
  }
};

void ReplyReader::Feed(std::string_view bytes, Nanos now) {
  if (form_ == Form::kUnknown) {
    bytes.remove_prefix(std::min(bytes.find_first_not_of(" \t\r\n\xEF\xBB\xBF"), bytes.size()));
    if (bytes.empty()) return;
    form_ = bytes[0] == '{' || bytes[0] == '[' ? Form::kWhole : Form::kStream;
  }
  while (form_ == Form::kStream && !bytes.empty() && !is_done()) {
    if (std::exchange(after_cr_, false) && bytes[0] == '\n') bytes.remove_prefix(1);
    const std::size_t end = LineEnd(bytes);
    if (end == bytes.npos) break;
    ReadLine(pending_.empty() ? bytes.substr(0, end) : std::string_view(pending_.append(bytes.substr(0, end))), now);
    pending_.clear();
    after_cr_ = bytes[end] == '\r';
    bytes.remove_prefix(end + 1);
  }
  if (pending_.size() + data_.size() > kMaxEventBytes) {
    if (!std::exchange(done_, true)) Fail("an event of the reply has no end");
    reads_past_done_ = false;
  }
  if (!is_done()) pending_.append(bytes);
}

void ReplyReader::ReadLine(std::string_view line, Nanos now) {
  if (done_) return line.starts_with("data:") ? ReadAfterDone(line.substr(5)) : void();
  if (line.empty()) return EndEvent();
  if (line.starts_with("data:")) return ReadData(Trim(line.substr(5)), now);
  if (line.starts_with("event:")) is_error_event_ = Trim(line.substr(6)) == "error";
  if (line.starts_with("error:")) Fail("the server reported an error: " + ValidUtf8(Trim(line.substr(6))));
}

// A line of complete JSON is read at once, because some servers omit the blank line that ends an event.
void ReplyReader::ReadData(std::string_view data, Nanos now) {
  if (data.empty()) return;
  record_.latency = now;
  if (!data_.empty()) data = data_.append("\n").append(data);
  done_ = data == "[DONE]";
  const bool deferred = is_error_event_ || (!data_.empty() && data_.size() > kMaxReparsedBytes);
  if (done_ || (!deferred && ReadJson(data, now))) {
    data_.clear();
  } else if (data_.empty()) {
    data_ = data;
  }
}

void ReplyReader::EndEvent() {
  const bool is_json = data_.empty() || ReadJson(data_, record_.latency);
  if (std::exchange(is_error_event_, false)) Fail("the server reported an error: " + ValidUtf8(data_));
  if (!is_json) Fail("the reply is not valid JSON");
  data_.clear();
}

void ReplyReader::ReadAfterDone(std::string_view data) {
  requests::ReadServerTiming(ParseEvent(data), record_.engine);
  reads_past_done_ = false;
}

bool ReplyReader::ReadJson(std::string_view json, Nanos now) {
  Element root = ParseEvent(json);
  // TokenSpeed's gateway wraps its reply in a list.
  if (root.error() == simdjson::SUCCESS && root.is_array()) root = root.at(0);
  if (root.error() != simdjson::SUCCESS) return false;

  if (const Element error = root["error"]; HasValue(error) || is_error_event_ || StringOf(root["object"]) == "error") {
    std::string_view message = StringOf(error);
    if (message.empty()) message = StringOf(HasValue(error) ? error["message"] : root["message"]);
    Fail("the server reported an error: " + std::string(message.empty() ? json : message));
    return true;
  }

  Event event;
  const Element counts = root[api_ == Api::kNative ? "meta_info" : "usage"];
  if (api_ == Api::kNative) {
    const Element reason = counts["finish_reason"];
    event = {.has_choice = HasValue(counts) || HasValue(root["text"]),
             .text = StringOf(root["text"]),
             .finish_reason = StringOf(reason["type"])};
    if (event.finish_reason.empty()) event.finish_reason = StringOf(reason);
    ReadCount(counts["cached_tokens"], record_.cached_tokens);
  } else {
    event.ReadChoice(root["choices"].at(0));
  }
  if (HasValue(counts)) {
    ReadCount(counts["prompt_tokens"], record_.input_tokens);
    if (ReadCount(counts["completion_tokens"], record_.output_tokens)) event.total = *record_.output_tokens;
    if (api_ != Api::kNative && !ReadCount(counts["prompt_tokens_details"]["cached_tokens"], record_.cached_tokens))
      ReadCount(root["timings"]["cache_n"], record_.cached_tokens);  // llama-server reports it here.
  }
  AddChunk(event, now);
  // Only the end of a reply has its timing, so the other events cost nothing more.
  if (finished_ || form_ == Form::kWhole) {
    requests::ReadTiming(root, record_.engine);
    const std::string_view id = StringOf(api_ == Api::kNative ? counts["id"] : root["id"]);
    if (!id.empty()) record_.server_id = requests::SafeId(id);
  }
  return true;
}

void ReplyReader::AddChunk(const Event& event, Nanos now) {
  finished_ = finished_ || !event.finish_reason.empty();
  reached_limit_ = reached_limit_ || event.finish_reason == "length";
  if (event.finish_reason == "abort" || event.finish_reason == "error") Fail("the server aborted the request");
  if (keep_text_) {
    // SGLang repeats the text so far, unless it was launched with --incremental-streaming-output.
    const bool cumulative = api_ == Api::kNative && event.text.starts_with(record_.text);
    cumulative ? record_.text.assign(event.text) : record_.text.append(event.text);
  }

  using enum Chunk::Kind;
  const bool has_output = event.has_output || !event.text.empty() || event.listed > 0;
  const Chunk::Kind kind = has_output                            ? kOutput
                           : !event.finish_reason.empty()        ? kLast
                           : !event.has_choice || event.has_role ? kCount
                                                                 : kEmpty;
  const bool grew = event.total > counted_;
  counted_ = std::max(counted_, event.total);
  if (kind == kCount && !grew) return;
  if ((kind == kOutput || kind == kEmpty) && (grew || event.total < 0)) ++steps_;
  chunks_.push_back({now, event.total, event.listed, kind});
}

void ReplyReader::Finish(const net::Response& response, Nanos now) {
  record_.status = done_ ? 200 : response.status;
  record_.is_our_fault = response.out_of_descriptors;
  record_.is_refused =
      response.failure == net::Failure::kUnreachable && !response.out_of_descriptors && !response.timed_out;
  if (done_) {
    EndEvent();  // The reply was whole, whatever happened to the connection afterwards.
  } else if (response.failure != net::Failure::kNone && form_ != Form::kUnknown && !response.timed_out) {
    Fail("the stream was cut short: " + response.error);
  } else if (!response.ok()) {
    Fail(response.Describe());
  } else if (form_ == Form::kWhole) {
    record_.latency = now;
    if (!ReadJson(pending_, now)) Fail("the reply is not valid JSON");
  } else {
    ReadLine(pending_, now);
    EndEvent();
    if (!finished_ && !done_) Fail("the stream was cut short: it ended without a last event");
  }
  if (!record_.ok()) return;
  const bool has_token =
      std::ranges::any_of(chunks_, [](const Chunk& chunk) { return chunk.kind <= Chunk::Kind::kEmpty; });
  if (!record_.output_tokens && reached_limit_ && has_token) record_.output_tokens = max_tokens_;
  if (!TimeTokens(chunks_, record_)) return Fail("the reply holds no output");
  steps_ = std::max(steps_, 1);
}

void ReplyReader::CutOff(Nanos now) {
  if (!TimeTokens(chunks_, record_)) record_.latency = now;
}

void ReplyReader::Fail(std::string error) {
  if (record_.ok()) record_.error = std::move(error);
}

}  // namespace stepscope::load
