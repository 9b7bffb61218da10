#include "diagnosis/console/console_reader.h"

#include <algorithm>
#include <utility>

#include "base/core/text.h"
#include "diagnosis/console/json_record.h"

namespace stepscope::console {
namespace {

constexpr std::size_t kMaxLineBytes = 4096;
constexpr std::size_t kMaxMessageBytes = 1000;
constexpr std::size_t kMaxOpenMessages = 64;
constexpr Nanos kSilenceEndsMessage = 500 * kMillisecond;
constexpr Nanos kSilenceEndsTraceback = 5 * kSecond;

}  // namespace

void ConsoleReader::Feed(Stream stream, std::string_view bytes, Nanos now) {
  filter_.Feed(stream, bytes, now, [&](const CleanLine& line) { ReadCleanLine(line, now); });
}

void ConsoleReader::ReadCleanLine(const CleanLine& clean, Nanos now) {
  if (copy_) copy_(std::string(clean.text).append(clean.ending));
  tail_.Add(clean);
  if (clean.only_ending) return;
  const Line line = ParseLine(clean.text);
  if (const std::optional<JsonRecord> record = JsonRecord::From(ParseJsonLine(line.body))) {
    for (const Line& each : record->Lines(line)) ReadLine(each, clean.stream, now);
  } else {
    ReadLine(line, clean.stream, now);
  }
}

void ConsoleReader::ReadLine(Line line, Stream stream, Nanos now) {
  ++lines_;
  line.body = line.body.substr(0, kMaxLineBytes);
  if (!open_.empty() && line.level == Level::kInfo && Classify(line.body).role == ErrorRole::kRequest) {
    for (auto message = open_.rbegin(); message != open_.rend() && !message->AttributeToRequest(line);) ++message;
  }
  // Ranks without a tag look like one writer. The newest open message is tried first, then the one that it interrupted.
  const auto takes = [&](auto& message) { return message.SameWriter(line, stream) && message.TryAppend(line, now); };
  if (std::find_if(open_.rbegin(), open_.rend(), takes) != open_.rend()) return;
  CloseWhere([&](const MessageBuilder& message) { return message.SameWriter(line, stream) && !message.unfinished(); });
  std::optional<MessageBuilder> message = MessageBuilder::Begin(line, stream, now, lines_);
  if (!message) return;
  if (open_.size() == kMaxOpenMessages) CloseWhere([&](const MessageBuilder& open) { return &open == &open_.front(); });
  open_.push_back(std::move(*message));
}

void ConsoleReader::CloseWhere(const std::function<bool(const MessageBuilder&)>& ended) {
  std::erase_if(open_, [&](const MessageBuilder& message) {
    if (!ended(message)) return false;
    if (std::optional<Entry> entry = message.Finish()) {
      entry->message = Shorten(ValidUtf8(entry->message), kMaxMessageBytes);
      entry->detail = ValidUtf8(entry->detail);
      entry->logger = ValidUtf8(entry->logger);
      for (std::string& process : entry->processes) process = ValidUtf8(process);
      const std::string key = message.RepeatKey(*entry);
      entries_.Add(std::move(*entry), key);
    }
    return true;
  });
}

void ConsoleReader::Tick(Nanos now) {
  CloseWhere([&](const MessageBuilder& message) {
    return now - message.last_line_ns() > (message.unfinished() ? kSilenceEndsTraceback : kSilenceEndsMessage);
  });
}

void ConsoleReader::Finish(Nanos now) {
  filter_.Finish(now, [&](const CleanLine& line) { ReadCleanLine(line, now); });
  CloseWhere([](const MessageBuilder&) { return true; });
}

void ConsoleReader::Skip() {
  filter_.Skip();
  CloseWhere([](const MessageBuilder&) { return true; });
}

void ConsoleReader::RecordExit(std::string message, std::string advice, Nanos now) {
  Finish(now);
  AddEntry({.role = ErrorRole::kConsequence,
            .stream = Stream::kExit,
            .message = std::move(message),
            .error_class = ErrorClass::kEngine,
            .advice = std::move(advice)},
           now);
}

void ConsoleReader::RecordDeviceFault(std::string message, std::string advice, Nanos now) {
  AddEntry({.stream = Stream::kDevice,
            .message = std::move(message),
            .error_class = ErrorClass::kCudaError,
            .advice = std::move(advice)},
           now);
}

void ConsoleReader::AddEntry(Entry entry, Nanos now) {
  entry.first_ns = entry.last_ns = now;
  entry.first_order = entry.last_order = ++lines_;
  const std::string key = entry.message;
  entries_.Add(std::move(entry), key);
}

}  // namespace stepscope::console
