#include "diagnosis/console/record.h"

#include <fmt/format.h>
#include <re2/re2.h>

#include "base/core/text.h"

namespace stepscope::console {
namespace {

constexpr std::size_t kHeadBytes = 12 << 10;
constexpr std::size_t kTailBytes = 16 << 10;
constexpr std::size_t kMostStatements = 16;
constexpr int kMostLooseLines = 8;

bool Finds(const RE2& pattern, std::string_view text) {
  return RE2::PartialMatch(re2::StringPiece(text.data(), text.size()), pattern);
}

bool OpensTraceback(std::string_view body) { return Trim(body).ends_with("Traceback (most recent call last):"); }

bool LinksTracebacks(std::string_view body) {
  return body.starts_with("During handling of the above exception") ||
         body.starts_with("The above exception was the direct cause");
}

bool NamesException(std::string_view body) {
  static const RE2 pattern(R"(^(?:(?:[\w<>]+\.)+\w+|_?[A-Z]\w*[a-z]\w*)(?::(?: |$)|$))", RE2::Latin1);
  return Finds(pattern, body);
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

// How many of the following lines may be needed to give the reason. pydantic names the field, and then the fault.
int LinesOfReason(std::string_view statement) {
  static const RE2 validation(R"(\d validation errors? for \S+$)", RE2::Latin1);
  static const RE2 colon(R"( \S*[a-z]:$)", RE2::Latin1);
  statement = Trim(statement);
  return Finds(validation, statement) ? 3 : Finds(colon, statement) ? 1 : 0;
}

bool IsEntryPoint(std::string_view frame) {
  return frame.ends_with("in <module>") || frame.ends_with("in _run_module_as_main") ||
         frame.ends_with("in _bootstrap");
}

}  // namespace

std::optional<Record> Record::Begin(const Line& line, Stream stream, Nanos now, std::int64_t order) {
  if ((line.level == Level::kInfo && !IsUnderstated(line.body)) || Trim(line.body).empty()) return std::nullopt;
  std::optional<Level> level = line.level > Level::kInfo ? line.level : MeaningOf(line.body).level;
  if (!level && OpensTraceback(line.body)) level = Level::kError;
  if (!level || level == Level::kInfo) return std::nullopt;

  Record record;
  record.entry_ = {.level = *level,
                   .stream = stream,
                   .message = std::string(Trim(line.body)),
                   .logger = std::string(line.logger),
                   .pid = line.pid,
                   .first_ns = now,
                   .last_ns = now,
                   .first_order = order,
                   .last_order = order};
  if (!line.process.empty()) record.entry_.processes.emplace_back(line.process);
  record.tag_ = line.tag;
  record.had_header_ = !line.header.empty() && line.logs_tracebacks;
  if (line.header_repeats) record.repeated_header_ = line.header;
  record.Advance(line.body);
  if (record.state_ == State::kMessage) record.reason_lines_ = LinesOfReason(line.body);
  return record;
}

bool Record::Take(const Line& line, Nanos now) {
  if (!Belongs(line)) return false;
  Advance(line.body);
  entry_.last_ns = now;
  return true;
}

bool Record::BlameOnRequest(const Line& refusal) {
  const std::string_view process = entry_.processes.empty() ? std::string_view() : entry_.processes.front();
  const bool is_its = refusal.tag == tag_ && refusal.process == process && entry_.level == Level::kError;
  of_request_ |= is_its;
  return is_its;
}

bool Record::Belongs(const Line& line) const {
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
  if (same_header) return ShapeOf(Trim(body)) != ShapeOf(entry_.message);
  if (state_ == State::kException && body.starts_with("  File \"")) return false;  // Another rank's traceback.
  if (MeaningOf(body).level) return false;
  return IsIndented(body) || (entry_.level == Level::kError && loose_lines_ < kMostLooseLines);
}

void Record::Advance(std::string_view body) {
  Keep(body);
  if (OpensTraceback(body) && HasGutter(body)) grouped_ = true;
  if (grouped_ && HasGutter(body)) body = WithoutGutter(body);
  if (Trim(body).empty()) return;

  const auto state = [&](std::vector<std::string>& list) {
    if (list.size() == kMostStatements) list.pop_back();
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
    state(exceptions_);
    state(statements_);
  } else if (unfinished()) {
    if (!body.starts_with("  File \"")) return;
    if (last_frame_.empty()) {
      // The first frame is where the exception was caught, if it was. Some code prints what it goes on to handle.
      uncaught_ = IsEntryPoint(body);
      const Meaning catcher = MeaningOf(body);
      if (!had_header_ && catcher.level == Level::kWarning) entry_.level = Level::kWarning;
      of_request_ = catcher.role == Role::kRequest;
    }
    last_frame_ = body;
  } else if (IsIndented(body)) {
    loose_lines_ = 0;
    AddReason(body);
  } else {
    ++loose_lines_;
    state(statements_);
    AddReason(body);
  }
}

void Record::AddReason(std::string_view body) {
  if (reason_lines_ == 0) return;
  // What pydantic puts in brackets after the reason adds nothing to it.
  const std::size_t details = body.find(" [type=");
  std::string& statement = exceptions_.empty() ? entry_.message : exceptions_.back();
  statement.append(statement.ends_with(':') ? " " : ": ").append(Trim(body.substr(0, details)));
  reason_lines_ = details == body.npos ? reason_lines_ - 1 : 0;
}

Role Record::RoleOf(const Meaning& exception, const Meaning& first_line) const {
  bool of_request = of_request_;
  for (const std::optional<Role>& role : {exception.role, first_line.role}) {
    if (role && role != Role::kRequest) return *role;
    of_request |= role.has_value();
  }
  // A bad request that nothing catches does end the process.
  return uncaught_ ? Role::kFatal : of_request ? Role::kRequest : Role::kOrdinary;
}

void Record::Keep(std::string_view body) {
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

std::optional<Entry> Record::Finish() const {
  Entry entry = entry_;
  entry.last_ns = entry.first_ns;
  const Meaning first_line = MeaningOf(entry.message);

  // Of a chain, the last exception says most, unless it only wraps an earlier one.
  int best = -1;
  for (const std::string& exception : exceptions_) {
    const Meaning meaning = MeaningOf(exception);
    const int worth = meaning.role == Role::kConsequence ? 0 : meaning.error_class ? 2 : 1;
    if (worth >= best) entry.message = exception;
    best = std::max(best, worth);
  }

  Meaning meaning = MeaningOf(entry.message);
  if (meaning.level == Level::kInfo) return std::nullopt;
  for (const std::string& statement : statements_) {
    const Meaning more = MeaningOf(statement);
    if (!meaning.error_class) meaning.error_class = more.error_class;
    if (meaning.advice.empty()) meaning.advice = more.advice;
  }
  // A warning's own traceback starts where the exception was caught. This one merely came next.
  if (uncaught_ && repeated_header_.empty()) entry.level = Level::kError;
  if (meaning.level == Level::kWarning) entry.level = Level::kWarning;
  if (entry.level == Level::kError) {
    entry.role = RoleOf(meaning, first_line);
    entry.error_class = meaning.error_class.value_or(ErrorClass::kEngine);
    entry.is_death = meaning.is_death;
  }
  entry.advice = meaning.advice;

  entry.detail = head_;
  if (lines_left_out_ > 0) entry.detail += fmt::format("... {} lines left out ...\n", lines_left_out_);
  for (const std::string& line : tail_) (entry.detail += line) += '\n';
  entry.detail.erase(entry.detail.find_last_not_of(" \n") + 1);
  if (Trim(entry.detail) == entry.message) entry.detail.clear();
  return entry;
}

std::string Record::FoldKey(const Entry& finished) const {
  // A bare "AssertionError" is told from another only by where it was raised.
  const bool says_little = !Contains(finished.message, ": ");
  return fmt::format("{}|{}|{}", EnumName(finished.level), ShapeOf(finished.message), says_little ? last_frame_ : "");
}

}  // namespace stepscope::console
