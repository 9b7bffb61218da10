#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "diagnosis/console/entry.h"

namespace stepscope::console {

// Holds a bounded number of entries, merges their repeats, and picks the root cause.
//
// The root cause is chosen among the errors of the last 15 minutes, leaving out those that concern one request. It is
// the first fatal error that gives a reason. If the log only says that a process died, it is the first error from the
// 10 s before that. If nothing died, it is the first of the errors that were still occurring in the last 10 s. This
// assumes that a cause is logged before its effects.
class EntryTable {
 public:
  static constexpr std::size_t kMaxEntries = 200;

  void Add(Entry entry, const std::string& repeat_key);

  std::vector<Entry> Entries() const;
  std::optional<Entry> RootCause() const;
  bool ReportsDeath(Nanos now) const;
  std::int64_t ErrorCount(ErrorClass error_class) const;

 private:
  struct Row {
    Entry entry;
    // When the entry began, or returned after a long silence. A fault seen last week is not the start of today's crash.
    Nanos onset_ns = 0;
    std::int64_t onset_order = 0;
  };

  const Row* FindRootCause() const;
  void Evict();

  std::map<std::string, Row> rows_;
  std::map<ErrorClass, std::int64_t> errors_by_class_;
};

}  // namespace stepscope::console
