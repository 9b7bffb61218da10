#include "serving/console/console_reader.h"

#include <algorithm>
#include <utility>

#include "base/core/text.h"

namespace stepscope::console {
namespace {

constexpr std::size_t kLongestLine = 4096;
constexpr std::size_t kLongestMessage = 1000;
constexpr std::size_t kMostOpenRecords = 64;
constexpr Nanos kSilenceEndsMessage = 500 * kMillisecond;
constexpr Nanos kSilenceEndsTraceback = 5 * kSecond;

}  // namespace

void ConsoleReader::Feed(Stream stream, std::string_view bytes, Nanos now) {
  PartialLine& partial = partial_[stream == Stream::kStdout ? 0 : 1];
  while (!bytes.empty()) {
    // A progress bar ends its lines with a carriage return alone.
    const auto stop = std::find_if(bytes.begin(), bytes.end(), [](char c) { return c == '\n' || c == '\r'; });
    const std::size_t length = stop - bytes.begin();
    const std::size_t room = kLongestLine - partial.text.size();
    partial.text += bytes.substr(0, std::min(length, room));
    partial.cut |= length > room;
    if (stop == bytes.end()) return;
    if (!partial.text.empty() || (*stop == '\n' && !partial.after_return)) EndLine(stream, now);
    partial.after_return = *stop == '\r';
    bytes.remove_prefix(length + 1);
  }
}

void ConsoleReader::EndLine(Stream stream, Nanos now) {
  PartialLine& partial = partial_[stream == Stream::kStdout ? 0 : 1];
  std::string& text = partial.text;
  if (partial.cut) {
    // Half of a key would no longer be recognised as one.
    const std::size_t last_space = text.rfind(' ');
    if (last_space != text.npos) text.resize(last_space);
    text += " ...";
  }
  if (Contains(text, "\x1b")) text = WithoutEscapes(text);
  ++lines_;
  Line line = ParseLine(text);
  // Its start may have held a part of a key, and its first word may hold the rest.
  if (std::exchange(partial.lacks_start, false) && line.header.empty() && line.tag.empty())
    line.body.remove_prefix(std::min(line.body.find(' '), line.body.size()));
  Read(line, stream, now);
  text.clear();
  partial.cut = false;
}

void ConsoleReader::Read(const Line& line, Stream stream, Nanos now) {
  // Ranks without a tag share one writer. The newest message has the first claim, then the one it interrupted.
  const auto takes = [&](auto& record) { return record.SameWriter(line, stream) && record.Take(line, now); };
  if (std::find_if(open_.rbegin(), open_.rend(), takes) != open_.rend()) return;
  CloseWhere([&](const Record& record) { return record.SameWriter(line, stream) && !record.unfinished(); });
  std::optional<Record> record = Record::Begin(line, stream, now, lines_);
  if (!record) return;
  if (open_.size() == kMostOpenRecords) CloseWhere([&](const Record& open) { return &open == &open_.front(); });
  open_.push_back(std::move(*record));
}

void ConsoleReader::CloseWhere(const std::function<bool(const Record&)>& ended) {
  const auto clean = [&](const std::string& text) { return ValidUtf8(redact_ ? redact_(text) : text); };
  std::erase_if(open_, [&](const Record& record) {
    if (!ended(record)) return false;
    if (std::optional<Entry> entry = record.Finish()) {
      entry->message = Shorten(clean(entry->message), kLongestMessage);
      entry->detail = clean(entry->detail);
      entry->logger = ValidUtf8(entry->logger);
      for (std::string& process : entry->processes) process = ValidUtf8(process);
      const std::string key = record.FoldKey(*entry);
      entries_.Add(std::move(*entry), key);
    }
    return true;
  });
}

void ConsoleReader::Tick(Nanos now) {
  CloseWhere([&](const Record& record) {
    return now - record.last_line_ns() > (record.unfinished() ? kSilenceEndsTraceback : kSilenceEndsMessage);
  });
}

void ConsoleReader::Finish(Nanos now) {
  if (!partial_[0].text.empty()) EndLine(Stream::kStdout, now);
  if (!partial_[1].text.empty()) EndLine(Stream::kStderr, now);
  CloseWhere([](const Record&) { return true; });
}

void ConsoleReader::Skip() {
  partial_.fill({.lacks_start = true});
  CloseWhere([](const Record&) { return true; });
}

void ConsoleReader::NoteExit(std::string message, std::string advice, Nanos now) {
  Finish(now);
  Note({.role = Role::kConsequence,
        .stream = Stream::kExit,
        .message = std::move(message),
        .error_class = ErrorClass::kEngine,
        .advice = std::move(advice)},
       now);
}

void ConsoleReader::NoteDeviceFault(std::string message, std::string advice, Nanos now) {
  Note({.stream = Stream::kDevice,
        .message = std::move(message),
        .error_class = ErrorClass::kCudaError,
        .advice = std::move(advice)},
       now);
}

void ConsoleReader::Note(Entry entry, Nanos now) {
  entry.first_ns = entry.last_ns = now;
  entry.first_order = entry.last_order = ++lines_;
  const std::string key = entry.message;
  entries_.Add(std::move(entry), key);
}

}  // namespace stepscope::console
