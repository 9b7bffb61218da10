#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/os/clock.h"
#include "serving/profile/options.h"
#include "serving/profile/rank_layout.h"

namespace stepscope::profile {

// Follows the files of one recording as they appear in a folder. Files that were already there are ignored.
class TraceWatcher {
 public:
  struct File {
    std::uintmax_t size = 0;
    std::filesystem::file_time_type written;
    bool is_changing = true;  // It appeared or changed in the latest scan.
    bool is_trace = false;
    std::optional<int> rank;
    std::size_t stage = 0;            // 1 for the decode file of a recording by stage.
    std::optional<TraceCheck> check;  // Empty until the file has been read after its last change.

    bool IsComplete() const { return check && check->whole; }
  };

  TraceWatcher(std::filesystem::path folder, const TraceFormats& formats, const RankLayout& ranks, bool by_stage);

  // Lists the folder. This is cheap: it reads only the start of a changed file whose name does not identify it.
  void Scan();
  // Reads the traces that have not changed between the last two scans.
  void Verify();

  // Whether some rank, or every rank, has started to write a file for the last stage.
  bool HasBegun() const { return !RanksOf(stages_ - 1).empty(); }
  bool AllHaveBegun() const;
  // Whether every rank has a trace, and every trace is complete.
  bool IsComplete() const;
  double SecondsSinceChange() const { return quiet_.Seconds(); }

  // Returns 0 if neither the server nor the files say.
  std::int64_t ExpectedRanks() const;
  std::int64_t CompleteTraces() const;
  // Returns text such as "no trace from rank 2 (TP-2); x.json.gz is incomplete", or an empty string if all is there.
  std::string DescribeMissing() const;
  // Returns all new files, whether or not they are traces, by name.
  const std::map<std::string, File>& files() const { return files_; }

 private:
  // A rank may appear more than once, because the replicas of some engines share their rank numbers.
  std::vector<int> RanksOf(std::size_t stage) const;

  const std::filesystem::path folder_;
  const TraceFormats& formats_;
  const RankLayout& ranks_;
  const std::size_t stages_;
  std::map<std::string, File> files_;
  std::map<std::string, File> old_files_;  // These were there at the start, and have not changed since.
  os::Stopwatch quiet_;
};

}  // namespace stepscope::profile
