#pragma once

#include <filesystem>
#include <span>

#include "base/sqlite/database.h"
#include "monitor/history/folder.h"
#include "monitor/history/records.h"

namespace stepscope::history {

// Adds records to a history, which other runs may be writing too. Failures throw Error, or sqlite::Damaged, and leave
// the file as it was; the writer is of no use after one.
class Writer {
 public:
  static constexpr std::int64_t kMostBytes = 180'000'000;

  explicit Writer(const std::filesystem::path& folder, std::int64_t most_bytes = kMostBytes);

  // All or nothing. It gives a new run its id. Now and then it ages the rest, and checks the whole file for damage.
  void Write(Run& run, std::span<const Row> rows, std::span<const Incident> incidents);
  bool Holds(const Run& run);
  // False once its file has been removed or replaced.
  bool IsInPlace() const;

 private:
  std::filesystem::path folder_;
  std::int64_t most_bytes_;
  sqlite::Database database_;
  FileIdentity file_;
  Nanos until_ageing_ = 0, until_check_ = 0;  // In recorded time.
};

}  // namespace stepscope::history
