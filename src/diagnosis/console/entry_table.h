#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "diagnosis/console/entry.h"

namespace stepscope::console {

// The entries so far, with repeats folded, in bounded memory.
class EntryTable {
 public:
  static constexpr std::size_t kMostEntries = 200;

  void Add(Entry entry, const std::string& fold_key);

  std::vector<Entry> Entries() const;
  std::optional<Entry> RootCause() const;
  bool TellsOfDeath(Nanos now) const;
  std::int64_t ErrorCount(ErrorClass error_class) const;

 private:
  struct Row {
    Entry entry;
    // When the entry came back after its last long silence: a fault of last week is not early in today's crash.
    Nanos onset_ns = 0;
    std::int64_t onset_order = 0;
  };

  const Row* RootRow() const;
  void Evict();

  std::map<std::string, Row> rows_;
  std::map<ErrorClass, std::int64_t> errors_by_class_;
};

}  // namespace stepscope::console
