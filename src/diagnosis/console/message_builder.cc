#include "diagnosis/console/message_builder.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include "base/core/text.h"

namespace stepscope::console {
namespace {

constexpr std::size_t kHeadBytes = 12 << 10;
constexpr std::size_t kTailBytes = 16 << 10;
constexpr std::size_t kMaxStatements = 16;
constexpr int kMaxLooseLines = 8;

bool Matches(const RE2& pattern, std::string_view text) {
  return RE2::PartialMatch(re2::StringPiece(text.data(), text.size()), pattern);
}

bool OpensTraceback(std::string_view body) { return Trim(body).ends_with("Traceback (most recent call last):"); }

bool LinksTracebacks(std::string_view body) {
  return body.starts_with("During handling of the above exception") ||
         body.starts_with("The above exception was the direct cause");
}

bool NamesException(std::string_view body) {
  static const RE2 pattern(R"(^(?:(?:[\w<>]+\.)+\w+|_?[A-Z]\w*[a-z]\w*)(?::(?: |$)|$))", RE2::Latin1);
  return Matches(pattern, body);
}

bool IsIndented(std::string_view body) {
  return body.starts_with(' ') || body.starts_with('\t') || body.starts_with("frame #");
}

bool HasGutter(std::string_view body) {
  return IsIndented(body) && (Trim(body).starts_with('|') || Trim(body).starts_with('+'));
}

std::string_view WithoutGutter(std::string_view body) {
  return body.substr(std::min(body.find_first_of("|+") + 2, body.size()));
}

// Returns how many of the following lines may hold the statement's reason. pydantic names the field, then the fault.
int LinesOfReason(std::string_view statement) {
  static const RE2 validation(R"(\d validation errors? for \S+$)", RE2::Latin1);
  static const RE2 colon(R"( \S*[a-z]:$)", RE2::Latin1);
  statement = Trim(statement);
  return Matches(validation, statement) ? 3 : Matches(colon, statement) ? 1 : 0;
}

bool IsEntryPoint(std::string_view frame) {
  return frame.ends_with("in <module>") || frame.ends_with("in _run_module_as_main") ||
         frame.ends_with("in _bootstrap");
}

}  // namespace

std::optional<MessageBuilder> MessageBuilder::Begin(const Line& line, Stream stream, Nanos now, std::int64_t order) {
  if ((line.level == Level::kInfo && !OverridesInfoLevel(line.body)) || Trim(line.body).empty()) return std::nullopt;
  std::optional<Level> level = line.level > Level::kInfo ? line.level : Classify(line.body).level;
  if (!level && OpensTraceback(line.body)) level = Level::kError;
  if (!level || level == Level::kInfo) return std::nullopt;

  MessageBuilder message;
  message.entry_ = {.level = *level,
                    .stream = stream,
                    .message = std::string(Trim(line.body)),
                    .logger = std::string(line.logger),
                    .pid = line.pid,
                    .first_ns = now,
                    .last_ns = now,
                    .first_order = order,
                    .last_order = order};
  if (!line.process.empty()) message.entry_.processes.emplace_back(line.process);
  message.tag_ = line.tag;
  message.had_header_ = !line.header.empty() && line.logs_tracebacks;
  if (line.header_repeats) message.repeated_header_ = line.header;
  message.Advance(line.body);
  if (message.state_ == State::kMessage) message.reason_lines_ = LinesOfReason(line.body);
  return message;
}

bool MessageBuilder::TryAppend(const Line& line, Nanos now) {
  if (!Continues(line)) return false;
  Advance(line.body);
  entry_.last_ns = now;
  return true;
}

bool MessageBuilder::AttributeToRequest(const Line& refusal) {
  const std::string_view process = entry_.processes.empty() ? std::string_view() : entry_.processes.front();
  const bool is_same_process = refusal.tag == tag_ && refusal.process == process && entry_.level == Level::kError;
  of_request_ |= is_same_process;
  return is_same_process;
}

bool MessageBuilder::Continues(const Line& line) const {
  const bool same_header = !repeated_header_.empty() && line.header == repeated_header_;
  // Some loggers stamp each line of a traceback with its own time.
  const bool same_logger = !repeated_header_.empty() && line.header_repeats && line.logger == entry_.logger;
  if (!(repeated_header_.empty() ? line.header.empty() : same_header || (same_logger && unfinished()))) return false;

  const std::string_view body = line.body;
  if (grouped_ && HasGutter(body)) return true;
  if (OpensTraceback(body)) {
    // A line of Python's `warnings` module has no header, and no traceback of its own.
    const bool may_have_one = had_header_ || entry_.level == Level::kError || entry_.message.starts_with("Exception");
    return state_ == State::kChained || (state_ == State::kMessage && may_have_one && loose_lines_ <= 1);
  }
  if (Trim(body).empty()) return true;
  if (state_ == State::kFrames) return IsIndented(body) || NamesException(body);
  if (state_ == State::kChained) return NamesException(body);
  if (state_ == State::kException && LinksTracebacks(body)) return true;
  if (same_header) return MaskNumbers(Trim(body)) != MaskNumbers(entry_.message);
  if (state_ == State::kException && body.starts_with("  File \"")) return false;  // Another rank's traceback.
  if (Classify(body).level) return false;
  return IsIndented(body) || (entry_.level == Level::kError && loose_lines_ < kMaxLooseLines);
}

void MessageBuilder::Advance(std::string_view body) {
  AppendDetail(body);
  if (OpensTraceback(body) && HasGutter(body)) grouped_ = true;
  if (grouped_ && HasGutter(body)) body = WithoutGutter(body);
  if (Trim(body).empty()) return;

  // The start of a traceback may be cut off. Its frames still have the logger's header, and lead to its exception.
  if (state_ == State::kMessage && entry_.level == Level::kError && !repeated_header_.empty() &&
      body.starts_with("  File \"")) {
    state_ = State::kFrames;
  }

  const auto remember = [&](std::vector<std::string>& list) {
    if (list.size() == kMaxStatements) list.pop_back();
    list.emplace_back(Trim(body));
  };
  if (OpensTraceback(body)) {
    state_ = State::kFrames;
    last_frame_.clear();
  } else if (state_ == State::kException && LinksTracebacks(body)) {
    state_ = State::kChained;
  } else if (unfinished() && NamesException(body)) {
    state_ = State::kException;
    loose_lines_ = 0;
    reason_lines_ = LinesOfReason(body);
    remember(exceptions_);
    remember(statements_);
  } else if (unfinished()) {
    if (!body.starts_with("  File \"")) return;
    if (last_frame_.empty()) {
      // The first frame is where the exception was caught, if it was. Some code prints exceptions that it then handles.
      uncaught_ = IsEntryPoint(body);
      const Classification catcher = Classify(body);
      if (!had_header_ && catcher.level == Level::kWarning) entry_.level = Level::kWarning;
      of_request_ = catcher.role == ErrorRole::kRequest;
    }
    last_frame_ = body;
  } else if (IsIndented(body)) {
    loose_lines_ = 0;
    AddReason(body);
  } else {
    ++loose_lines_;
    remember(statements_);
    AddReason(body);
  }
}

void MessageBuilder::AddReason(std::string_view body) {
  if (reason_lines_ == 0) return;
  // What pydantic puts in brackets after the reason adds nothing to it.
  const std::size_t details = body.find(" [type=");
  std::string& statement = exceptions_.empty() ? entry_.message : exceptions_.back();
  statement.append(statement.ends_with(':') ? " " : ": ").append(Trim(body.substr(0, details)));
  reason_lines_ = details == body.npos ? reason_lines_ - 1 : 0;
}

ErrorRole MessageBuilder::RoleOf(const Classification& exception, const Classification& first_line) const {
  bool of_request = of_request_;
  for (const std::optional<ErrorRole>& role : {exception.role, first_line.role}) {
    if (role && role != ErrorRole::kRequest) return *role;
    of_request |= role.has_value();
  }
  // A bad request does end the process if nothing catches its exception.
  return uncaught_ ? ErrorRole::kFatal : of_request ? ErrorRole::kRequest : ErrorRole::kOrdinary;
}

void MessageBuilder::AppendDetail(std::string_view body) {
  if (tail_.empty() && head_.size() + body.size() < kHeadBytes) {
    (head_ += body) += '\n';
    return;
  }
  tail_.emplace_back(body);
  tail_bytes_ += body.size() + 1;
  for (; tail_bytes_ > kTailBytes && tail_.size() > 1; ++lines_left_out_) {
    tail_bytes_ -= tail_.front().size() + 1;
    tail_.pop_front();
  }
}

std::optional<Entry> MessageBuilder::Finish() const {
  Entry entry = entry_;
  entry.last_ns = entry.first_ns;
  const Classification first_line = Classify(entry.message);

  // In a chain, the last exception is the most informative, unless it only wraps an earlier one.
  int best = -1;
  for (const std::string& exception : exceptions_) {
    const Classification match = Classify(exception);
    const int priority = match.role == ErrorRole::kConsequence ? 0 : match.error_class ? 2 : 1;
    if (priority >= best) entry.message = exception;
    best = std::max(best, priority);
  }

  Classification match = Classify(entry.message);
  if (match.level == Level::kInfo) return std::nullopt;
  for (const std::string& statement : statements_) {
    const Classification more = Classify(statement);
    if (!match.error_class) match.error_class = more.error_class;
    if (match.advice.empty()) match.advice = more.advice;
  }
  // A warning's own traceback starts where the exception was caught. An uncaught one is a crash that merely came next.
  if (uncaught_ && repeated_header_.empty()) entry.level = Level::kError;
  if (match.level == Level::kWarning) entry.level = Level::kWarning;
  if (entry.level == Level::kError) {
    entry.role = RoleOf(match, first_line);
    entry.error_class = match.error_class.value_or(ErrorClass::kEngine);
    entry.is_death = match.is_death;
  }
  entry.advice = match.advice;

  entry.detail = head_;
  if (lines_left_out_ > 0) entry.detail += fmt::format("... {} lines left out ...\n", lines_left_out_);
  for (const std::string& line : tail_) (entry.detail += line) += '\n';
  entry.detail.erase(entry.detail.find_last_not_of(" \n") + 1);
  if (Trim(entry.detail) == entry.message) entry.detail.clear();
  return entry;
}

std::string MessageBuilder::RepeatKey(const Entry& finished) const {
  // Two bare exceptions such as "AssertionError" differ only in where they were raised.
  const bool is_bare = !Contains(finished.message, ": ");
  return fmt::format("{}|{}|{}", EnumName(finished.level), MaskNumbers(finished.message), is_bare ? last_frame_ : "");
}

}  // namespace stepscope::console
