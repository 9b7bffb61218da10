#include "trace/kineto/tolerant_parser.h"

#include "base/core/text.h"
#include "trace/kineto/event_scan.h"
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

// Whether the bracket closes the events rather than a list inside a damaged one.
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
  Reading reading;
  const Scan scan = Read(at, reading);
  if (scan != Scan::kDone) return scan == Scan::kDamaged && SkipDamage(at);
  batch_.Add(reading.event, KindOfCategory(reading.event.cat), reading.arguments);
  ++batch_.tally.slow;
  if (reading.repaired) {
    bool counted_with_its_name = false;
    DecodeString(Unquoted(reading.event.name), counted_with_its_name);
    if (!counted_with_its_name) ++batch_.tally.repaired;
  }
  at = reading.end;
  return true;
}

Scan TolerantParser::Read(std::size_t at, Reading& reading) {
  if (text_[at] != '{') return Scan::kDamaged;
  for (const Repair repair : {Repair::kNone, Repair::kQuotesInName, Repair::kQuotesInArguments}) {
    Scanner scanner(text_, at, repair != Repair::kNone);
    reading = {.repaired = repair != Repair::kNone};
    const Scan scan = ScanWithRepair(scanner, repair, reading.event, reading.arguments);
    reading.end = scanner.at();
    if (scan == Scan::kDone && !reading.event.EndsAtItsName()) return scan;
    // Sound JSON up to the very end of the file is a cut.
    if (scan == Scan::kIncomplete && (!last_ || repair == Repair::kNone)) return scan;
    allowance_ -= static_cast<std::int64_t>(reading.end - at);
    if (allowance_ < 0) throw model::LimitExceeded("it has a long stretch of text that only looks like events");
  }
  return Scan::kDamaged;
}

// Goes on only at a whole event, never at an object in the damaged one's arguments: the bracket after that would
// seem to end the events.
bool TolerantParser::SkipDamage(std::size_t& at) {
  std::int64_t damaged = 1;
  for (std::size_t next = at + 1; next < text_.size(); ++next) {
    bool sound = text_[next] == ']' && ClosesEvents(text_, next, last_);
    if (text_[next] == '{' && LooksLikeEventStart(text_, next)) {
      Reading reading;
      const Scan scan = Read(next, reading);
      if (scan == Scan::kIncomplete && !last_) return false;
      const RawEvent& event = reading.event;
      const bool whole = !event.ph.empty() && (!event.pid.empty() || !event.ts.empty());
      sound = scan == Scan::kIncomplete || (scan == Scan::kDone && whole);
      if (scan == Scan::kDone && !whole) next = reading.end - 1;
      if (scan == Scan::kDamaged && OpensWithPhase(text_, next)) ++damaged;
    }
    if (sound) {
      batch_.tally.skipped += damaged;
      at = next;
      return true;
    }
  }
  return false;
}

}  // namespace stepscope::kineto
