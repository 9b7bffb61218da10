#include "diagnosis/request_files/sglang_records.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <ctime>
#include <optional>
#include <utility>

#include "base/core/json.h"
#include "base/core/numbers.h"
#include "base/core/pattern.h"
#include "base/core/text.h"
#include "diagnosis/requests/engine_table.h"
#include "diagnosis/requests/read_timing.h"

namespace stepscope::request_files {
namespace {

using requests::JsonElement, requests::Table;

// Every record of a finished request has this key, however a collector has quoted it.
constexpr std::string_view kFinishedMark = "e2e_latency", kReceivedMark = R"("request.received")";
// A longer line is cut. A prompt of a million tokens, with its ids, fits several times.
constexpr std::size_t kMaxRecordBytes = 64 << 20;

// This is several times as fast as string_view::find().
std::size_t FindBytes(std::string_view text, std::string_view part) {
  const void* found = text.empty() ? nullptr : memmem(text.data(), text.size(), part.data(), part.size());
  return found == nullptr ? std::string_view::npos : static_cast<const char*>(found) - text.data();
}

std::string_view StringOf(JsonElement element) {
  std::string_view text;
  return element.get(text) == simdjson::SUCCESS ? text : "";
}

int CountOf(JsonElement element) {
  std::int64_t count = 0;
  const bool is_count = element.get(count) == simdjson::SUCCESS && count >= 0 && count <= INT32_MAX;
  return is_count ? static_cast<int>(count) : requests::kNoCount;
}

std::optional<Nanos> SecondsUpTo(JsonElement element, double most) {
  double seconds = 0;
  const bool is_time = element.get(seconds) == simdjson::SUCCESS && seconds >= 0 && seconds <= most;
  return is_time ? std::optional(Scaled(kSecond, seconds)) : std::nullopt;
}

// Reads an event's timestamp, which has no zone, as if its zone were UTC.
std::optional<Nanos> LocalTimeOf(const std::string& stamp) {
  std::tm parts{};
  const char* fraction = strptime(stamp.c_str(), "%Y-%m-%dT%H:%M:%S", &parts);
  if (fraction == nullptr || parts.tm_year < 70 || parts.tm_year > 190) return std::nullopt;
  const double part = *fraction == '.' ? LeadingNumber<double>(fraction).value_or(0) : 0;
  return timegm(&parts) * kSecond + Scaled(kSecond, std::min(part, 1.0));
}

}  // namespace

class SglangRecordTap::Collector {
 public:
  // The text is whole lines.
  void AddLines(std::string_view text) {
    const std::string_view all = text;
    for (std::size_t mark = 0; (mark = FindBytes(text, kFinishedMark)) != std::string_view::npos;) {
      const void* before = memrchr(text.data(), '\n', mark);
      const std::size_t start = before == nullptr ? 0 : static_cast<const char*>(before) + 1 - text.data();
      const std::size_t end = std::min(text.find('\n', mark), text.size());
      AddLine(text.substr(start, end - start));
      text.remove_prefix(end);
    }
    // A log without events does not pay for this second search.
    for (text = all; events_ > 0 && !text.empty();) {
      const std::size_t mark = FindBytes(text, kReceivedMark);
      if (mark == std::string_view::npos) break;
      ++received_;
      text.remove_prefix(mark + 1);
    }
  }

  // The text is the last line, which has no end.
  void AddLastLine(std::string_view line) {
    if (FindBytes(line, kFinishedMark) != std::string_view::npos) {
      AddLine(line);
    } else if (StartsWithExportedMetrics(line) || Contains(line, R"("request.finished")")) {
      ++damaged_;
    }
  }

  SglangRequests Finish(const std::string& name, Warnings& warnings) {
    SglangRequests read{.schedulers = schedulers_};
    // The two kinds of time cannot be compared, so only the better is used.
    const bool is_absolute = !absolute_.empty();
    if (is_absolute) untimed_ += std::ssize(local_);
    const std::size_t count = (is_absolute ? absolute_ : local_).size();
    read.table.requests = std::move(is_absolute ? absolute_ : local_);
    requests::FinishEngineTable(read.table);
    read.table.totals.failed = aborted_;
    if (!is_absolute) read.table.start_ns = 0;
    if (damaged_ > 0) {
      warnings.push_back(Damage("damaged_requests",
                                fmt::format("{} has {} that could not be read, as happens when a line is cut off.",
                                            name, FormatCount(damaged_, "request")),
                                damaged_));
    }
    if (over_limit_ > 0) {
      warnings.push_back(Damage("too_many_requests",
                                fmt::format("{} has over {} requests, which is the limit, so only the first were read. "
                                            "Give fewer hours at a time.",
                                            name, count),
                                over_limit_));
    }
    AddNotes(read);
    return read;
  }

 private:
  void AddLine(std::string_view line) {
    // The parameters come first, are most of an exported line, and hold the prompt. Their own quotes are escaped.
    constexpr std::string_view kExported = R"({"request_parameters": ")", kAfterParameters = R"(", "id": ")";
    if (line.starts_with(kExported)) {
      if (const std::size_t end = FindBytes(line, kAfterParameters); end != std::string_view::npos)
        return AddJson(scratch_.assign("{").append(line.substr(end + 2)));
    }
    const std::size_t start = line.find("{\""), end = line.rfind('}');
    if (Contains(line.substr(0, start), "Finish: obj=")) {
      ++as_text_;
    } else if (start != std::string_view::npos && MayBeRecord(line)) {
      AddJson(scratch_.assign(line.substr(start, end > start ? end - start + 1 : 0)));
    }
  }

  static bool MayBeRecord(std::string_view line) {
    return FindBytes(line, "request.finished") != std::string_view::npos ||
           FindBytes(line, "request_parameters") != std::string_view::npos;
  }

  void AddJson(std::string& text) {
    text.reserve(text.size() + simdjson::SIMDJSON_PADDING);
    JsonElement record = parser_.parse(text);
    if (record.error() != simdjson::SUCCESS) record = parser_.parse(RepairPythonJson(ValidUtf8(text)));
    if (record.error() != simdjson::SUCCESS) {
      ++damaged_;
    } else if (const std::string_view event = StringOf(record["event"]); event == "request.finished") {
      ++events_;
      AddRecord(record["out"]["meta_info"], StringOf(record["timestamp"]));
    } else if (record["id"].is_string()) {
      AddRecord(record, "");
    } else if (event.empty() && !is_unwrapping_) {
      // Docker and log collectors store each line as a string in an object of their own.
      const std::string_view log = StringOf(record["log"]);
      const std::string inner(log.empty() ? StringOf(record["message"]) : log);
      is_unwrapping_ = true;
      AddLine(inner);
      is_unwrapping_ = false;
    }
  }

  void AddRecord(JsonElement meta_info, std::string_view timestamp) {
    constexpr double kLongestSeconds = 1e6, kLatestSeconds = 4e9;
    constexpr int kMaxSchedulers = 4096;
    const std::string_view id = StringOf(meta_info["id"]);
    if (Contains(id, "HEALTH_CHECK")) return;
    if (StringOf(meta_info["finish_reason"]["type"]) == "abort") {
      ++aborted_;
      return;
    }
    const std::optional<Nanos> latency = SecondsUpTo(meta_info["e2e_latency"], kLongestSeconds);
    if (id.empty() || !latency) {
      ++damaged_;
      return;
    }
    requests::EngineTiming timing;
    requests::ReadMetaInfo(meta_info, timing);
    // Only a reply that was sent whole has this time.
    const std::optional<Nanos> sent_whole = SecondsUpTo(meta_info["response_sent_to_client_ts"], kLatestSeconds);
    const bool is_local = !timing.received && !timestamp.empty();
    const std::optional<Nanos> end = timing.received ? std::optional(*timing.received + *latency)
                                     : is_local      ? LocalTimeOf(std::string(timestamp))
                                                     : sent_whole;
    if (!end) {
      ++untimed_;
      return;
    }
    if (absolute_.size() + local_.size() >= Table::kMaxRequests) {
      ++over_limit_;
      return;
    }
    requests::Request& request = (is_local ? local_ : absolute_)
                                     .emplace_back(requests::Request{
                                         .id = requests::SafeId(id),
                                         .sent = *end - *latency,
                                         .end = *end,
                                         .input_tokens = CountOf(meta_info["prompt_tokens"]),
                                         .cached_tokens = CountOf(meta_info["cached_tokens"]),
                                         .output_tokens = CountOf(meta_info["completion_tokens"]),
                                     });
    // The front end gets the output of such a reply in batches of many tokens, so its own first token comes late.
    const std::optional<Nanos> first_token =
        timing.prefilled && (sent_whole || !timing.answered) ? timing.prefilled : timing.answered;
    if (first_token) request.first_token = std::clamp(*first_token, request.sent, request.end);
    requests::AddEngineTiming(timing, 0, request);
    without_stages_ += timing.received ? 0 : 1;
    schedulers_ = std::max(schedulers_, std::min(CountOf(meta_info["dp_rank"]), kMaxSchedulers - 1) + 1);
  }

  void AddNotes(SglangRequests& read) const {
    if (as_text_ > 0 && read.table.empty()) {
      read.notes.push_back({"requests_as_text",
                            "SGLang logged its requests as text, which is not read. Start it with "
                            "--log-requests-format json and --enable-metrics to see why single requests were slow."});
    }
    if (untimed_ > 0) {
      read.notes.push_back({"requests_without_times",
                            fmt::format("SGLang did not record the arrival of {}, which had to be left out. Start it "
                                        "with --enable-metrics.",
                                        FormatCount(untimed_, "request"))});
    } else if (without_stages_ > 0) {
      read.notes.push_back({"requests_without_times",
                            fmt::format("SGLang recorded only the whole latency of {}. Start it with --enable-metrics "
                                        "to see where the time went.",
                                        FormatCount(without_stages_, "request"))});
    }
    constexpr std::int64_t kFewRequests = 20;
    if (received_ > 2 * events_ + kFewRequests) {
      read.notes.push_back(
          {"requests_missing",
           fmt::format("SGLang logged the arrival of {} requests, but the end of only {}, so the request that caused a "
                       "wait may be missing. If SGLANG_LOG_REQUEST_EXCEEDED_MS is set, unset it.",
                       received_, events_)});
    }
  }

  simdjson::dom::parser parser_;
  std::string scratch_;
  bool is_unwrapping_ = false;
  std::vector<requests::Request> absolute_, local_;  // By the kind of their times.
  int schedulers_ = 1;
  std::int64_t events_ = 0, received_ = 0;
  std::int64_t aborted_ = 0, damaged_ = 0, untimed_ = 0, without_stages_ = 0, as_text_ = 0, over_limit_ = 0;
};

// The first line may be the rest of one that was cut.
bool StartsWithExportedMetrics(std::string_view start) {
  static const Pattern kStart(R"(\A([^\n]*\n)?\s*\{"request_parameters": ?")");
  return kStart.FoundIn(start);
}

bool MayHaveRequestEvents(std::string_view start) {
  static const Pattern kSetting(R"(log_requests\\?['"]?[=:] ?[Tt]rue|Receive: obj=)");
  return HasRequestEvents(start) || kSetting.FoundIn(start);
}

bool HasRequestEvents(std::string_view start) {
  static const Pattern kEvent(R"("event\\?": ?\\?"request\.(received|finished)|\{\\?"request_parameters\\?": ?\\?")");
  return kEvent.FoundIn(start);
}

SglangRecordTap::SglangRecordTap(io::ByteSource& text) : text_(text), collector_(std::make_unique<Collector>()) {}
SglangRecordTap::~SglangRecordTap() = default;

std::size_t SglangRecordTap::Read(char* buffer, std::size_t size) {
  const std::size_t count = text_.Read(buffer, size);
  std::string_view text(buffer, count);
  const std::size_t first_end = text.find('\n');
  open_line_ += text.substr(0, std::min(first_end, kMaxRecordBytes - open_line_.size()));
  if (first_end == std::string_view::npos) return count;
  collector_->AddLines(open_line_);
  const std::size_t last_end = text.rfind('\n');
  collector_->AddLines(text.substr(first_end, last_end - first_end));
  open_line_ = text.substr(last_end + 1, kMaxRecordBytes);
  return count;
}

SglangRequests SglangRecordTap::Finish(const std::string& name, Warnings& warnings) {
  collector_->AddLastLine(open_line_);
  return collector_->Finish(name, warnings);
}

}  // namespace stepscope::request_files
