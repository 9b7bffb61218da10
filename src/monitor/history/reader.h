#pragma once

#include <filesystem>
#include <map>
#include <vector>

#include "base/sqlite/database.h"
#include "monitor/history/records.h"

namespace stepscope::history {

// Each run's figures between two times, in steps of one length. A step without readings has no row.
struct Stretch {
  Nanos from_ns = 0, to_ns = 0;
  std::int64_t step_s = 1;
  std::map<std::int64_t, std::vector<Row>> rows;
};

// Texts are filtered as they are read, since an earlier version may have stored more. Failures throw InputError.
class Reader {
 public:
  // `path` is a history's folder or its database.
  explicit Reader(const std::filesystem::path& path);

  const std::filesystem::path& folder() const { return folder_; }
  // Those that lasted into the time, by their start.
  std::vector<Run> Runs(Nanos from, Nanos to);
  std::vector<Incident> Incidents(Nanos from, Nanos to);
  // In about `most_steps` at most.
  Stretch Figures(Nanos from, Nanos to, int most_steps);

 private:
  std::filesystem::path file_, folder_;
  sqlite::Database database_;
};

}  // namespace stepscope::history
