#include "diagnosis/logs/crash_finder.h"

#include <algorithm>
#include <utility>

#include "base/core/pattern.h"
#include "base/core/text.h"
#include "diagnosis/console/console_reader.h"
#include "diagnosis/console/patterns.h"

namespace stepscope::logs {
namespace {

using engines::ErrorRole, engines::Level;

constexpr std::size_t kMaxKeptBytes = 1 << 20, kMaxKeptLineBytes = 128 << 10;
constexpr std::string_view kTracebackStart = "Traceback (most recent call last):";
// The other processes of a server go on for a moment after one has failed.
constexpr Nanos kDyingTime = 5 * kSecond;

// Removes the indentation or the quoting marks that a person put before every line of a pasted traceback.
class Margin {
 public:
  std::string_view Remove(std::string_view line) {
    const std::size_t size = std::min(line.find_first_not_of(" \t>"), line.size());
    const std::string_view rest = line.substr(size);
    if (rest.starts_with(kTracebackStart) || (!known_ && !rest.empty())) {
      // Python indents a frame by two spaces.
      margin_ = line.substr(0, rest.starts_with("File \"") ? size - std::min<std::size_t>(size, 2) : size);
      known_ = true;
    }
    return line.starts_with(margin_) ? line.substr(margin_.size()) : line;
  }

 private:
  std::string_view margin_;
  bool known_ = false;
};

}  // namespace

void CrashFinder::Add(const Record& record, Nanos time) {
  if (found_ || shut_down_) return;
  std::string_view text = record.output;
  if (text.size() > kMaxKeptLineBytes)
    text = text.substr(0, std::min(text.rfind(' ', kMaxKeptLineBytes), kMaxKeptLineBytes));
  // The body of a JSON record is not a part of its line.
  const std::size_t body_start = record.output.ends_with(record.body) ? record.output.size() - record.body.size() : 0;
  lines_.push_back({.time = time,
                    .start = static_cast<std::uint32_t>(text_.size()),
                    .size = static_cast<std::uint32_t>(text.size()),
                    .body_size = static_cast<std::uint32_t>(text.size() - std::min(body_start, text.size())),
                    .level = record.level,
                    .has_header = record.has_header,
                    .is_refusal = record.reply == Reply::kRefused});
  text_ += text;
  if (text_.size() < kMaxKeptBytes) return;
  // The last quarter is kept, since a message may be unfinished.
  if (std::ranges::any_of(lines_, [&](const KeptLine& line) { return IsSuspect(line, true); }))
    found_ = Read(Next::kNotKnown);
  DropFirst(std::ranges::lower_bound(lines_, text_.size() * 3 / 4, {}, &KeptLine::start) - lines_.begin());
}

void CrashFinder::AddProgress(Nanos time) {
  if (time == 0) {
    // A load line may still follow a crash, but two do not.
    if (before_progress_ > 0) DropFirst(before_progress_);
    before_progress_ = lines_.size();
    if (!shut_down_) found_.reset();
    return;
  }
  if (shut_down_) return;
  alive_ns_ = time - kDyingTime;
  if (found_ && found_->time_ns < alive_ns_) found_.reset();
  // Moving the rest costs no more than adding the dropped half did.
  if (lines_.empty() || lines_[lines_.size() / 2].time >= alive_ns_) return;
  const auto is_recent = [&](const KeptLine& line) { return line.time >= alive_ns_; };
  DropFirst(std::find_if(lines_.begin() + std::ssize(lines_) / 2, lines_.end(), is_recent) - lines_.begin());
}

void CrashFinder::DropFirst(std::size_t count) {
  const std::size_t bytes = count < lines_.size() ? lines_[count].start : text_.size();
  text_.erase(0, bytes);
  lines_.erase(lines_.begin(), lines_.begin() + static_cast<std::ptrdiff_t>(count));
  for (KeptLine& line : lines_) line.start -= bytes;
  before_progress_ -= std::min(before_progress_, count);
}

void CrashFinder::AddShutdown(const Record& record, Nanos time) {
  if (shut_down_) return;
  Add(record, time);
  shutdown_line_ = Trim(record.body);
  shut_down_ = true;
}

void CrashFinder::LearnKeys(std::string_view settings) {
  constexpr std::size_t kAround = 20, kMaxValueBytes = 300, kMaxKeys = 32;
  static const Pattern kSetting(R"re((?P<name>[\w-]*key)['"]?[=:] ?\[?['"](?P<value>[^'"]+)['"])re");
  for (std::size_t at = settings.find("key"); at != settings.npos && keys_ < kMaxKeys;
       at = settings.find("key", at + 1)) {
    auto found = kSetting.Match(settings.substr(at - std::min(at, kAround), kMaxValueBytes));
    if (!found || !secrets::IsSecretName((*found)["name"])) continue;
    redactor_.Learn((*found)["value"]);
    ++keys_;
  }
}

bool CrashFinder::IsSuspect(const KeptLine& line, bool only_fatal) const {
  if (line.time < alive_ns_ || line.level == Level::kWarning) return false;
  const std::string_view body = BodyOf(line);
  if (line.level == Level::kInfo) return !only_fatal && console::OverridesInfoLevel(body);
  if (!only_fatal && (line.level == Level::kError || Contains(body, kTracebackStart))) return true;
  const console::Classification match =
      console::Classify(body.substr(std::min(body.find_first_not_of(" \t>"), body.size())));
  return only_fatal ? match.role == ErrorRole::kFatal || match.is_death : match.level == Level::kError;
}

std::optional<servers::Crash> CrashFinder::Read(Next follows) const {
  // After a process is known to have died, its reason follows within this many lines.
  constexpr int kMaxLinesAfterDeath = 1000, kLinesBetweenChecks = 16;
  const auto is_suspect = [&](const KeptLine& line) { return IsSuspect(line, false); };
  auto next = std::ranges::find_if(lines_, is_suspect);
  if (next == lines_.end()) return std::nullopt;
  // Lines without a header may continue a message, even a logged prompt, so that message is read from its start.
  while (next != lines_.begin() && !next->has_header) --next;

  console::ConsoleReader reader(redactor_);
  Margin margin;
  bool has_frames = false, went_on = false;
  Nanos time = next->time;
  for (int fed = 0, after_death = 0; next != lines_.end() && after_death < kMaxLinesAfterDeath; ++next) {
    const bool is_continued = next + 1 != lines_.end() && !next[1].has_header;
    const bool is_chatter = next->level == Level::kInfo || next->level == Level::kWarning;
    went_on = next->has_header ? next->level != Level::kError && !is_suspect(*next) : went_on && !is_suspect(*next);
    if (is_chatter && !is_continued && !next->is_refusal && !IsSuspect(*next, false)) continue;
    time = std::max(time, next->time);
    has_frames |= Contains(BodyOf(*next), "File \"");
    reader.Feed(console::Stream::kStderr, next->has_header ? TextOf(*next) : margin.Remove(TextOf(*next)), time);
    reader.Feed(console::Stream::kStderr, "\n", time);
    if (after_death > 0) ++after_death;
    if (++fed % kLinesBetweenChecks != 0 || !reader.ReportsDeath(time)) continue;
    after_death = std::max(after_death, 1);
    const std::optional<console::Entry> cause = reader.RootCause();
    if (cause && cause->role == ErrorRole::kFatal && !cause->is_death && after_death > 2 * kLinesBetweenChecks) break;
  }
  reader.Finish(time);

  std::optional<console::Entry> cause = reader.RootCause();
  if (!cause || cause->message == shutdown_line_ || cause->message.ends_with(kTracebackStart)) return std::nullopt;
  if (cause->first_ns < alive_ns_) return std::nullopt;
  // A server that never served has also failed if its last words are an exception.
  const bool is_last_word = follows != Next::kNotKnown && !served_ && !shut_down_ && !went_on;
  const bool failed_to_start =
      is_last_word && (has_frames || follows == Next::kAnotherStart || cause->role == ErrorRole::kConsequence);
  if (!reader.ReportsDeath(time) && !failed_to_start) return std::nullopt;
  return servers::Crash{.time_ns = cause->first_ns, .cause = std::move(*cause)};
}

std::optional<servers::Crash> CrashFinder::Find(Next next) const { return found_ ? found_ : Read(next); }

const engines::Engine* CrashFinder::FindEngine() const {
  constexpr std::size_t kMaxLines = 2000, kMaxBytes = 4096;
  for (std::size_t i = 0; i < std::min(lines_.size(), kMaxLines); ++i) {
    std::string_view line = TextOf(lines_[i]).substr(0, kMaxBytes);
    std::string unescaped;
    if (line.starts_with('{') && lines_[i].has_header) line = unescaped = Replaced(line, "\\\"", "\"");
    if (const engines::Engine* engine = EngineOfLine(line)) return engine;
  }
  return nullptr;
}

}  // namespace stepscope::logs
