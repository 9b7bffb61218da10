#include "diagnosis/console/console_filter.h"

#include <algorithm>

#include "base/core/json.h"
#include "base/core/text.h"
#include "diagnosis/console/json_record.h"

namespace stepscope::console {
namespace {

// The limit is high because a JSON log puts a whole traceback on one line.
constexpr std::size_t kMaxFilteredLineBytes = 256 << 10;
constexpr std::size_t kMaxOpenValues = 64;
// A logger writes all the lines of one message at once.
constexpr Nanos kSilenceEndsValue = 2 * kSecond;

bool ReportsCrash(std::string_view body) {
  const Classification match = Classify(body);
  return match.level == Level::kError && (match.role == ErrorRole::kFatal || match.is_death);
}

}  // namespace

// A line of a prompt may start with something that looks like a tag, such as "[1] ", so a longer tag may match too.
bool ConsoleFilter::OpenValue::MayBeWriterOf(const Line& line) const {
  return line.tag == tag || (line.header.empty() && (line.tag.starts_with(tag) || line.tag.empty()));
}

bool ConsoleFilter::OpenValue::ContinuesIn(const Line& line) const {
  if (!line.header.empty() && line.header != repeated_header) return false;
  return filter.awaits_closing_words() || !ReportsCrash(line.body);
}

void ConsoleFilter::Feed(Stream stream, std::string_view bytes, Nanos now, const Sink& sink) {
  PartialLine& partial = PartialOf(stream);
  while (!bytes.empty()) {
    // A progress bar ends its lines with a carriage return alone.
    const auto stop = std::find_if(bytes.begin(), bytes.end(), [](char c) { return c == '\n' || c == '\r'; });
    const std::size_t length = stop - bytes.begin();
    const std::size_t room = kMaxFilteredLineBytes - partial.text.size();
    partial.text += bytes.substr(0, std::min(length, room));
    partial.cut |= length > room;
    if (stop == bytes.end()) return;
    const std::string_view ending = bytes.substr(length, 1);
    if (!partial.text.empty() || (*stop == '\n' && !partial.after_return)) {
      EndLine(stream, ending, now, sink);
    } else {
      sink({.stream = stream, .ending = ending, .only_ending = true});
    }
    partial.after_return = *stop == '\r';
    bytes.remove_prefix(length + 1);
  }
}

void ConsoleFilter::Finish(Nanos now, const Sink& sink) {
  for (const Stream stream : {Stream::kStdout, Stream::kStderr}) {
    PartialLine& partial = PartialOf(stream);
    if (partial.text.empty()) continue;
    EndLine(stream, "", now, sink);
    partial.lacks_start = true;
  }
}

void ConsoleFilter::Skip() {
  partial_.fill({.lacks_start = true});
  open_values_.clear();
}

void ConsoleFilter::EndLine(Stream stream, std::string_view ending, Nanos now, const Sink& sink) {
  PartialLine& partial = PartialOf(stream);
  std::string text = std::exchange(partial.text, {});
  if (std::exchange(partial.cut, false)) {
    // The cut is moved back to a space, because half of a key would no longer be recognised.
    const std::size_t last_space = text.rfind(' ');
    if (last_space != text.npos) text.resize(last_space);
    text += " ...";
  }
  if (Contains(text, "\x1b")) text = WithoutEscapes(text);
  if (std::exchange(partial.lacks_start, false))
    open_values_.emplace_back(OpenValue{.stream = stream, .last_ns = now}).filter.AssumeValue();
  if (const std::optional<std::string> inner = UnwrapLine(text)) {
    const std::string plain = WithoutEscapes(*inner);
    for (const std::string_view line : Split(plain, '\n')) FilterLine(stream, line, "\n", now, sink);
  } else {
    FilterLine(stream, text, ending, now, sink);
  }
}

void ConsoleFilter::FilterLine(Stream stream, std::string_view text, std::string_view ending, Nanos now,
                               const Sink& sink) {
  std::erase_if(open_values_, [&](const OpenValue& value) { return now - value.last_ns > kSilenceEndsValue; });
  std::optional<std::string> clean(text);
  if (!open_values_.empty() || Contains(text, "{\"") || secrets::MayQuoteRequest(text)) {
    const Line line = ParseLine(text);
    const Json record = ParseJsonLine(line.body);
    // A JSON object without a level may be a line of a prompt that is still open.
    if (const auto known = JsonRecord::From(record); known && (known->has_level() || open_values_.empty())) {
      const Json filtered = redactor_.Value(redactor_.Messages(record));
      // The text is checked too, because parsing hides the first of two fields with the same name.
      const bool is_intact =
          filtered == record && line.body.ends_with('}') && redactor_.WithoutKeys(line.body) == line.body;
      const std::string whole = redactor_.WithoutKeys(text.substr(0, text.size() - line.body.size())) +
                                (is_intact ? std::string(line.body) : DumpJson(filtered, -1));
      return sink({.stream = stream, .text = whole, .ending = ending});
    }
    clean = WithoutRequestText(stream, text, line, now);
  }
  if (clean) sink({.stream = stream, .text = redactor_.WithoutKeys(*clean), .ending = ending});
}

std::optional<std::string> ConsoleFilter::WithoutRequestText(Stream stream, std::string_view text, const Line& line,
                                                             Nanos now) {
  OpenValue value{.stream = stream, .tag = line.tag};
  if (line.header_repeats) value.repeated_header = line.header;
  const auto is_same_writer = [&](const OpenValue& open) { return open.stream == stream && open.MayBeWriterOf(line); };
  if (const auto open = std::find_if(open_values_.rbegin(), open_values_.rend(), is_same_writer);
      open != open_values_.rend()) {
    if (open->ContinuesIn(line)) value = std::move(*open);
    open_values_.erase(std::next(open).base());
  }
  const std::optional<std::string> body = value.filter.Line(line.body);
  if (value.filter.in_value()) {
    value.last_ns = now;
    if (open_values_.size() >= kMaxOpenValues) open_values_.erase(open_values_.begin());
    open_values_.push_back(std::move(value));
  }
  if (!body) return std::nullopt;
  return std::string(text.substr(0, text.size() - line.body.size())) + *body;
}

std::string FilterLog(std::string_view log, secrets::Redactor redactor) {
  std::string clean;
  const auto add = [&](const CleanLine& line) { clean.append(line.text).append(line.ending); };
  ConsoleFilter filter(std::move(redactor));
  filter.Feed(Stream::kStderr, log, 0, add);
  filter.Finish(0, add);
  return clean;
}

}  // namespace stepscope::console
