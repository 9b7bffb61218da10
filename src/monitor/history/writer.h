#pragma once

#include <filesystem>
#include <span>

#include "base/sqlite/database.h"
#include "monitor/history/folder.h"
#include "monitor/history/records.h"

namespace stepscope::history {

// Adds records to a history, which other runs may be writing too. A failure throws Error or sqlite::Damaged and leaves
// the file as it was. The writer cannot be used after one.
class Writer {
 public:
  static constexpr std::int64_t kMaxBytes = 180'000'000;

  explicit Writer(const std::filesystem::path& folder, std::int64_t max_bytes = kMaxBytes);

  // Writes in one transaction, and gives a new run its id. From time to time it also ages the older records, and checks
  // the whole file for damage.
  void Write(Run& run, std::span<const Row> rows, std::span<const Incident> incidents);
  bool Contains(const Run& run);
  // Returns false once its file has been removed or replaced.
  bool IsInPlace() const;

 private:
  std::filesystem::path folder_;
  std::int64_t max_bytes_;
  sqlite::Database database_;
  FileIdentity file_;
  Nanos until_ageing_ = 0, until_check_ = 0;  // These count recorded time, not clock time.
};

}  // namespace stepscope::history
