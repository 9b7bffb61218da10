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
#include "diagnosis/console/record.h"

namespace stepscope::console {

// Finds the warnings, errors and tracebacks in an engine's console output, in a few megabytes at most. Keys and
// request text are taken out as the bytes enter, so nothing that it returns holds any.
// Not thread-safe. `now` is any clock in nanoseconds; leave it 0 for a saved log.
//
//   ConsoleReader reader;
//   reader.Feed(Stream::kStderr, bytes);
//   reader.Finish();
//   if (auto cause = reader.RootCause()) throw EnvironmentError(Describe(*cause));
class ConsoleReader {
 public:
  // Is given each line once it is filtered, with its ending.
  using Copy = std::function<void(std::string_view)>;
  explicit ConsoleReader(secrets::Redactor redactor = {}, Copy copy = nullptr)
      : filter_(std::move(redactor)), copy_(std::move(copy)) {}

  // The bytes may be cut anywhere.
  void Feed(Stream stream, std::string_view bytes, Nanos now = 0);
  // A message shows only once it has ended. This ends those that have been silent for a while.
  void Tick(Nanos now);
  // Ends every message, and reads a last line that lacks its newline. Feeding may go on afterwards.
  void Finish(Nanos now = 0);
  // Bytes were lost here.
  void Skip();
  // Records an abnormal end, such as "the engine was killed by SIGKILL".
  void NoteExit(std::string message, std::string advice, Nanos now = 0);
  // Records a fault that a GPU reported, such as an Xid.
  void NoteDeviceFault(std::string message, std::string advice, Nanos now = 0);

  // The root cause; the errors since, consequences last; earlier errors, then warnings, both newest first.
  std::vector<Entry> Entries() const { return entries_.Entries(); }
  // The error that best explains the latest trouble. Nothing where there has been no error.
  std::optional<Entry> RootCause() const { return entries_.RootCause(); }
  // Whether a process has lately died, or met a fault that ends one.
  bool TellsOfDeath(Nanos now) const { return entries_.TellsOfDeath(now); }
  // The last lines of standard output, and then those of standard error, fit for a terminal.
  std::string LastLines(std::size_t most_of_each) const { return tail_.Lines(most_of_each); }
  // Every occurrence on the console counts, also those of entries that have made room for others.
  std::int64_t ErrorCount(ErrorClass error_class) const { return entries_.ErrorCount(error_class); }

 private:
  void Note(Entry entry, Nanos now);
  void Take(const CleanLine& clean, Nanos now);
  void Read(Line line, Stream stream, Nanos now);
  void CloseWhere(const std::function<bool(const Record&)>& ended);

  ConsoleFilter filter_;
  Copy copy_;
  ConsoleTail tail_;
  std::vector<Record> open_;  // Oldest first.
  EntryTable entries_;
  std::int64_t lines_ = 0;
};

}  // namespace stepscope::console
