#include "diagnosis/logs/start_reader.h"

#include <algorithm>
#include <cstddef>
#include <cstdlib>
#include <utility>
#include <vector>

#include "base/secrets/request_text.h"
#include "diagnosis/console/patterns.h"
#include "diagnosis/logs/batch_tracker.h"
#include "diagnosis/logs/interval_tracker.h"
#include "diagnosis/logs/keyword_set.h"
#include "diagnosis/logs/slot_tracker.h"

namespace stepscope::logs {
namespace {

// Facts are looked for in this many lines after the latest one, and in fewer once the server is serving.
constexpr std::int64_t kFactLinesInStart = 100'000, kFactLinesInService = 200;

std::unique_ptr<LoadTracker> MakeTracker(const LineFormat& format, SampleWriter& writer) {
  const LineKind kind = format.line->kind;
  if (kind <= LineKind::kDecode) return std::make_unique<BatchTracker>(format.engine->log, writer);
  if (kind <= LineKind::kIntervalDetail) return std::make_unique<IntervalTracker>(format.engine->log, writer);
  return std::make_unique<SlotTracker>(writer);
}

template <typename T>
void AppendToLatest(std::vector<T>& list, T item) {
  constexpr std::size_t kMaxKept = 100;
  if (list.size() == kMaxKept) list.erase(list.begin());
  list.push_back(std::move(item));
}

}  // namespace

StartReader::StartReader(std::string container, const Calendar& calendar, ServerList& servers)
    : container_(std::move(container)), servers_(servers), clock_(calendar) {}

bool StartReader::Add(const Record& record) {
  const engines::LogLine* line = record.format == nullptr ? nullptr : record.format->line;
  const bool is_load = line != nullptr && engines::IsLoad(line->kind);
  const bool used_collector = clock_.uses_collector();
  const Nanos time = clock_.TimeOf(record, is_load);
  if (IsQuoted(record, time)) return true;
  if (record.format != nullptr && BeginsLaterStart(record)) return false;
  if (clock_.uses_collector() != used_collector && !has_facts_) first_ns_ = 0;
  if (time != 0) AdvanceTo(time);
  if (is_load) {
    AddLoad(record, time);
  } else if (record.Is(LineKind::kAccess)) {
    AddAccess(record, time);
  } else if (record.Is(LineKind::kRequest)) {
    AddRequest(record, time);
  } else {
    AddOther(record, time);
  }
  return true;
}

// Engines print a prompt on one line, with escapes. Other code may print one as it is. If that prompt holds a log, its
// lines have no times or older ones than the line that introduced it.
bool StartReader::IsQuoted(const Record& record, Nanos time) {
  constexpr int kMaxQuotedLines = 2000;
  constexpr std::size_t kMaxMessageBytes = 16 << 10;
  if (time != 0 && time >= now_ - 2 * kSecond) {
    quoted_lines_left_ = 0;
    message_.clear();
    if (record.format == nullptr && record.body.size() <= kMaxMessageBytes) message_ += record.body;
    return false;
  }
  if (record.format == nullptr && time == 0) return false;
  if (!message_.empty() && !record.Is(LineKind::kAccess)) {
    secrets::RequestTextFilter filter;
    filter.Line(std::exchange(message_, {}));
    if (filter.in_value()) quoted_lines_left_ = kMaxQuotedLines;
  }
  return quoted_lines_left_ > 0 && quoted_lines_left_-- > 0;
}

bool StartReader::BeginsLaterStart(const Record& record) {
  if (record.format->line != nullptr)
    return engines::IsLoad(record.format->line->kind) && tracker_ && record.format->engine != load_engine_;
  if (has_facts_ && facts_.BeginsNewStart(record.body)) return true;
  // The start of a line shows its kind, and long settings are slow to parse.
  constexpr std::size_t kTellingBytes = 400;
  if (facts_.ready() || FactReader().Add(record.body.substr(0, kTellingBytes), "", 0) == FactReader::Event::kNone)
    return false;
  // What came before may be the end of a start whose first lines are cut off, or a start that failed early.
  if (tracker_ && !facts_.started()) return true;
  if (!crashes_.Find(CrashFinder::Next::kNotKnown)) return false;
  facts_.NoteCrash();
  return !has_facts_ || facts_.BeginsNewStart(record.body);
}

void StartReader::AdvanceTo(Nanos time) {
  // Before the engine's first line, a longer gap separates another program's lines, or another zone's.
  constexpr Nanos kLongestImport = 600 * kSecond;
  if (first_ns_ == 0 || (!has_facts_ && std::abs(time - now_) > kLongestImport)) facts_.SetFirstTime(first_ns_ = time);
  now_ = time;
  if (std::exchange(has_untimed_request_, false) && unserved_ns_ == 0) unserved_ns_ = time;
  if (unserved_ns_ != 0 && time - unserved_ns_ >= kShortestSilence && !crashes_.shut_down()) writer_->AddHang(time);
}

// Two servers that were told to write to the same file overwrite each other, and leave lines that overlap in time.
bool StartReader::IsAnotherServers(const Record& record, Nanos time) {
  if (!load_pid_ || (!shares_file_ && time >= load_ns_ - 5 * kSecond)) return false;
  if (record.process != load_process_ || console::ParseLine(record.output).pid == load_pid_) return false;
  writer_->Note("shared_log", "Another server seems to have written to the same file. Its load lines were left out.");
  return shares_file_ = true;
}

void StartReader::AddLoad(const Record& record, Nanos time) {
  const LineKind kind = record.format->line->kind;
  // The timings are further lines of one message, and only its first line has a time.
  if (time == 0 && (kind == LineKind::kPromptTiming || kind == LineKind::kSlotTiming)) time = now_;
  if ((time == 0 && load_ns_ != 0) || IsAnotherServers(record, time)) return;
  if (tracker_ && time != 0 && (load_ns_ == 0 || time < load_ns_ - kMaxDisorder)) {
    tracker_->Finish(0);
    tracker_.reset();
  }
  if (!tracker_) {
    load_engine_ = record.format->engine;
    load_pid_ = console::ParseLine(record.output).pid;
    load_process_ = record.process;
    if (!entry_) OpenEntry(Describe());
    if (entry_->evidence.timeline.empty() || time != 0)
      entry_->evidence.clock = time == 0 ? Clock::kNone : clock_.clock();
    writer_->set_starting(facts_.started() && !facts_.ready());
    tracker_ = MakeTracker(*record.format, *writer_);
    fact_lines_left_ = std::min(fact_lines_left_, writer_->starting() ? kFactLinesInStart : kFactLinesInService);
  }
  const Nanos progress = tracker_->Add({kind, *record.figures, record.process, time, clock_.resolution()});
  load_ns_ = time;
  unserved_ns_ = 0;
  has_untimed_request_ = false;
  if (progress < 0) return;
  crashes_.AddProgress(progress);
  // An engine may warm up with a prompt of its own before it is ready.
  if (kind == LineKind::kPrefill && writer_->starting()) return;
  writer_->set_starting(false);
  crashes_.set_served(true);
}

void StartReader::AddAccess(const Record& record, Nanos time) {
  // A server may still accept requests for a while after its engine has died.
  constexpr Nanos kOutlivesEngine = 120 * kSecond;
  if (record.reply == Reply::kRefused) crashes_.Add(record, now_);
  if (record.reply == Reply::kUnhealthy && time != 0 && tracker_ && !crashes_.shut_down()) writer_->AddHang(time);
  if (record.reply != Reply::kAccepted) return;
  if (!tracker_) {
    crashes_.set_served(true);
    if (now_ > kOutlivesEngine) crashes_.AddProgress(now_ - kOutlivesEngine);
  } else if (tracker_->LogsEveryRequest() && load_ns_ != 0 && unserved_ns_ == 0 &&
             now_ - load_ns_ >= kShortestSilence) {
    // A reply that is not streamed is logged when it ends, which is soon after the last load line.
    has_untimed_request_ = true;
    if (time != 0) AdvanceTo(time);
  }
}

void StartReader::AddRequest(const Record& record, Nanos time) {
  // An engine may warm up with a request of its own before it is ready.
  if (writer_ ? writer_->starting() : facts_.started() && !facts_.ready()) return;
  if (!entry_) {
    load_engine_ = record.format->engine;
    OpenEntry(Describe());
  }
  if (requests_) requests_->Add(record, clock_.uses_collector() ? 0 : time, clock_.resolution());
  servers_.LimitRequests();
}

void StartReader::AddOther(const Record& record, Nanos time) {
  const engines::LogLine* line = record.format == nullptr ? nullptr : record.format->line;
  if (record.format != nullptr && line == nullptr) {
    crashes_.LearnKeys(record.body);
    fact_lines_left_ = std::max<std::int64_t>(fact_lines_left_, 1);
  }
  if (fact_lines_left_ > 0) {
    --fact_lines_left_;
    // The reader of facts also wants to know whether any line came between two of them.
    static const KeywordSet kKeywords(FactReader::Keywords());
    const bool is_read = after_fact_ || kKeywords.Find(record.body);
    const FactReader::Event event = is_read ? facts_.Add(record.body, record.process, time) : FactReader::Event::kNone;
    after_fact_ = event == FactReader::Event::kFact;
    has_facts_ |= event != FactReader::Event::kNone;
    if (event == FactReader::Event::kFact) fact_lines_left_ = kFactLinesInStart;
    if (event == FactReader::Event::kReady) {
      fact_lines_left_ = kFactLinesInService;
      crashes_.AddProgress(now_);
      crashes_.set_served(true);
      if (writer_) writer_->set_starting(false);
    }
  }
  if (record.Is(LineKind::kShutdown)) {
    if (!crashes_.shut_down()) shutdown_ns_ = now_;
    return crashes_.AddShutdown(record, now_);
  }
  crashes_.Add(record, now_);
  if (line == nullptr) return;
  if (line->kind == LineKind::kHang) {
    if (tracker_ && load_ns_ != 0 && !crashes_.shut_down()) writer_->AddHang(now_);
    return;
  }
  // An event may come before the first load line, but only one after start-up is of interest.
  if (!entry_ && (facts_.ready() || (!has_facts_ && record.format->engine != nullptr))) {
    load_engine_ = record.format->engine;
    OpenEntry(Describe());
  }
  if (requests_ && line->kind == LineKind::kPreemption) requests_->NotePreemption();
  if (writer_) writer_->AddEvent(line->kind, *record.figures, now_);
}

deployment::Server StartReader::Describe() const {
  deployment::Server server = facts_.server();
  // One engine's libraries may log a line that is typical of another.
  if (load_engine_ != nullptr && server.engine != load_engine_ && !facts_.started()) server = {.engine = load_engine_};
  return server;
}

void StartReader::OpenEntry(deployment::Server server) {
  const bool has_all_settings = facts_.started() && (facts_.ready() || load_engine_ != nullptr);
  entry_ = &servers_.Open(container_, std::move(server), has_all_settings);
  writer_.emplace(entry_->evidence);
  requests_.emplace(entry_->evidence.requests);
}

void StartReader::Finish(bool restarts) {
  std::optional<servers::Crash> crash =
      crashes_.Find(restarts ? CrashFinder::Next::kAnotherStart : CrashFinder::Next::kEndOfLog);
  deployment::Server server = Describe();
  if (server.engine == nullptr) server.engine = crashes_.FindEngine();
  if (entry_) {
    writer_->Describe(std::move(server));
  } else if (server.engine != nullptr ? has_facts_ || crash || !restarts
                                      : crash && crash->cause.error_class != engines::ErrorClass::kEngine) {
    OpenEntry(std::move(server));
  } else {
    return;
  }
  // The lines just before a restart may be the next start's.
  if (tracker_) tracker_->Finish(crash || restarts || load_ns_ == 0 ? 0 : crashes_.shut_down() ? shutdown_ns_ : now_);
  writer_->Finish();
  if (crash) crash->restarted = restarts;
  AddStartAndCrash(std::move(crash));
  entry_->in_use = false;
}

void StartReader::AddStartAndCrash(std::optional<servers::Crash> crash) {
  servers::Evidence& evidence = entry_->evidence;
  if (evidence.timeline.empty() && clock_.clock() != Clock::kNone) evidence.clock = clock_.clock();
  if (facts_.started()) {
    ++evidence.start_count;
    if (first_ns_ != 0) AppendToLatest(evidence.starts, first_ns_ + writer_->first_shift());
  }
  if (!crash) return;
  if (crash->time_ns != 0) crash->time_ns += writer_->shift();
  ++evidence.crash_count;
  AppendToLatest(evidence.crashes, std::move(*crash));
}

}  // namespace stepscope::logs
