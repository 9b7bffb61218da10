#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/secrets/redactor.h"
#include "diagnosis/console/console_filter.h"
#include "diagnosis/console/console_tail.h"
#include "diagnosis/console/entry.h"
#include "diagnosis/console/entry_table.h"
#include "diagnosis/console/message_builder.h"

namespace stepscope::console {

// Finds the warnings, errors and tracebacks in an engine's console output, using a few megabytes at most. Keys and
// request text are removed as the bytes arrive, so nothing that it returns holds any. It is not thread-safe. `now` is
// any clock in nanoseconds, and can be 0 for a saved log.
//
//   ConsoleReader reader;
//   reader.Feed(Stream::kStderr, bytes);
//   reader.Finish();
//   if (auto cause = reader.RootCause()) throw EnvironmentError(Describe(*cause));
class ConsoleReader {
 public:
  // Receives each filtered line, with its ending.
  using Copy = std::function<void(std::string_view)>;
  explicit ConsoleReader(secrets::Redactor redactor = {}, Copy copy = nullptr)
      : filter_(std::move(redactor)), copy_(std::move(copy)) {}

  // The bytes may be split anywhere.
  void Feed(Stream stream, std::string_view bytes, Nanos now = 0);
  // A message becomes an entry only when it has ended. This ends the messages that have been silent for a while.
  void Tick(Nanos now);
  // Ends every message, and reads a last line that lacks its newline. Feed() may still be called afterwards.
  void Finish(Nanos now = 0);
  // Call this if bytes were lost.
  void Skip();
  // Records an abnormal end, such as "the engine was killed by SIGKILL".
  void RecordExit(std::string message, std::string advice, Nanos now = 0);
  // Records a fault that a GPU reported, such as an Xid.
  void RecordDeviceFault(std::string message, std::string advice, Nanos now = 0);

  // Returns the root cause, then the errors since it with consequences last, then earlier errors, then warnings. The
  // last two groups are ordered newest first.
  std::vector<Entry> Entries() const { return entries_.Entries(); }
  // Returns the error that best explains the latest failure, or nothing if there has been no error.
  std::optional<Entry> RootCause() const { return entries_.RootCause(); }
  // Returns whether a process has recently died or hit a fatal error.
  bool ReportsDeath(Nanos now) const { return entries_.ReportsDeath(now); }
  // Returns the last lines of standard output and then of standard error, made safe for a terminal.
  std::string LastLines(std::size_t max_per_stream) const { return tail_.Lines(max_per_stream); }
  // Counts every occurrence on the console, including those of evicted entries.
  std::int64_t ErrorCount(ErrorClass error_class) const { return entries_.ErrorCount(error_class); }

 private:
  void AddEntry(Entry entry, Nanos now);
  void ReadCleanLine(const CleanLine& clean, Nanos now);
  void ReadLine(Line line, Stream stream, Nanos now);
  void CloseWhere(const std::function<bool(const MessageBuilder&)>& ended);

  ConsoleFilter filter_;
  Copy copy_;
  ConsoleTail tail_;
  std::vector<MessageBuilder> open_;  // Oldest first.
  EntryTable entries_;
  std::int64_t lines_ = 0;
};

}  // namespace stepscope::console
