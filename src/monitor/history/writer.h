#pragma once

#include <filesystem>
#include <span>

#include "base/sqlite/database.h"
#include "monitor/history/records.h"

namespace stepscope::history {

// Adds one run's records to a history, which other runs may be writing too. Failures throw Error and leave the file
// whole; the writer is of no use after one.
class Writer {
 public:
  static constexpr std::int64_t kMostBytes = 180'000'000;

  explicit Writer(const std::filesystem::path& folder, std::int64_t most_bytes = kMostBytes);

  // All or nothing. It gives a new run its id, and now and then ages the rest, taking `run.last_ns` for the present.
  void Write(Run& run, std::span<const Row> rows, std::span<const Incident> incidents);

 private:
  void Age(std::int64_t now);
  void Coarsen(std::int64_t before);
  std::int64_t Bytes();

  std::filesystem::path folder_;
  std::int64_t most_bytes_;
  sqlite::Database database_;
  std::int64_t next_ageing_ = 0;
};

}  // namespace stepscope::history
