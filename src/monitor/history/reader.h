#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "base/sqlite/database.h"
#include "monitor/history/records.h"

namespace stepscope::history {

// Each run's figures between two times, merged into intervals of `step_s`. An interval without samples has no row.
struct FigureRows {
  Nanos from_ns = 0, to_ns = 0;
  std::int64_t step_s = 1;
  std::map<std::int64_t, std::vector<Row>> rows;
};

// Reads a history. Text is filtered as it is read, since an earlier version may have stored more. Failures throw
// InputError.
class Reader {
 public:
  // `path` is a history's folder or its database.
  explicit Reader(const std::filesystem::path& path);

  const std::filesystem::path& folder() const { return folder_; }
  // These return the records that overlap the range, in the order of their starts.
  std::vector<Run> Runs(Nanos from, Nanos to);
  std::vector<Incident> Incidents(Nanos from, Nanos to);
  // Picks a round interval that gives no more than about `max_steps` rows.
  FigureRows Figures(Nanos from, Nanos to, int max_steps);

 private:
  std::filesystem::path file_, folder_;
  sqlite::Database database_;
};

}  // namespace stepscope::history
