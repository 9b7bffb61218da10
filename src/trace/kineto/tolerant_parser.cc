#include "base/core/text.h"
#include "trace/kineto/event_parser.h"
#include "trace/kineto/tokens.h"
#include "trace/model/reading.h"

namespace stepscope::kineto {
namespace {

enum class Repair { kNone, kQuotesInArguments, kQuotesInName };

Scan ScanWithRepair(Scanner& scanner, Repair repair, RawEvent& event, RawArguments& arguments) {
  std::string_view unused;
  return ScanEvent(scanner, event, arguments, [&](std::string_view, std::string_view* value, int depth) {
    if (value == &event.name && repair == Repair::kQuotesInName) return scanner.NameUpToPid(*value);
    return scanner.Value(value != nullptr ? *value : unused, depth);
  });
}

// Returns whether the bracket closes the event array, rather than a list inside a damaged event.
bool ClosesEvents(std::string_view text, std::size_t at, bool last) {
  const std::string_view rest = text.substr(SkipSeparators(text, at + 1));
  if (last && (rest.empty() || (rest.size() < 64 && Trim(rest) == "}"))) return true;
  for (const std::string_view key : {"\"traceName\"", "\"displayTimeUnit\"", "\"baseTimeNanoseconds\"",
                                     "\"deviceProperties\"", "\"distributedInfo\"", "\"schemaVersion\""}) {
    if (rest.starts_with(key)) return true;
  }
  return false;
}

}  // namespace

TolerantParser::TolerantParser(std::string_view text, bool last, Batch& batch)
    : text_(text), last_(last), batch_(batch), allowance_((4 << 20) + 8 * std::ssize(text)) {}

bool TolerantParser::Advance(std::size_t& at) {
  ParsedEvent parsed;
  const Scan scan = Read(at, parsed);
  if (scan != Scan::kDone) return scan == Scan::kDamaged && SkipDamage(at);
  batch_.Add(parsed.event, KindOfCategory(parsed.event.cat), parsed.arguments);
  ++batch_.counts.slow;
  if (parsed.repaired) {
    bool counted_with_its_name = false;
    DecodeString(Unquoted(parsed.event.name), counted_with_its_name);
    if (!counted_with_its_name) ++batch_.counts.repaired;
  }
  at = parsed.end;
  return true;
}

Scan TolerantParser::Read(std::size_t at, ParsedEvent& parsed) {
  if (text_[at] != '{') return Scan::kDamaged;
  for (const Repair repair : {Repair::kNone, Repair::kQuotesInName, Repair::kQuotesInArguments}) {
    Scanner scanner(text_, at, repair != Repair::kNone);
    parsed = {.repaired = repair != Repair::kNone};
    const Scan scan = ScanWithRepair(scanner, repair, parsed.event, parsed.arguments);
    parsed.end = scanner.at();
    if (scan == Scan::kDone && !parsed.event.EndsAtItsName()) return scan;
    // Valid JSON that runs to the very end of the file means that the file was truncated.
    if (scan == Scan::kIncomplete && (!last_ || repair == Repair::kNone)) return scan;
    allowance_ -= static_cast<std::int64_t>(parsed.end - at);
    if (allowance_ < 0) throw model::LimitExceeded("it has a long stretch of text that only looks like events");
  }
  return Scan::kDamaged;
}

// Resumes only at a complete event. Resuming at an object inside the damaged event's arguments would make the next
// bracket look like the end of the array.
bool TolerantParser::SkipDamage(std::size_t& at) {
  std::int64_t damaged = 1;
  for (std::size_t next = at + 1; next < text_.size(); ++next) {
    bool resumes = text_[next] == ']' && ClosesEvents(text_, next, last_);
    if (text_[next] == '{' && LooksLikeEventStart(text_, next)) {
      ParsedEvent parsed;
      const Scan scan = Read(next, parsed);
      if (scan == Scan::kIncomplete && !last_) return false;
      const RawEvent& event = parsed.event;
      const bool whole = !event.ph.empty() && (!event.pid.empty() || !event.ts.empty());
      resumes = scan == Scan::kIncomplete || (scan == Scan::kDone && whole);
      if (scan == Scan::kDone && !whole) next = parsed.end - 1;
      if (scan == Scan::kDamaged && OpensWithPhase(text_, next)) ++damaged;
    }
    if (resumes) {
      batch_.counts.skipped += damaged;
      at = next;
      return true;
    }
  }
  return false;
}

}  // namespace stepscope::kineto
