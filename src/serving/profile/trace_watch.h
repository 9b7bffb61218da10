#pragma once

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/os/clock.h"
#include "serving/profile/ranks.h"
#include "serving/profile/trace_formats.h"

namespace stepscope::profile {

// Follows the files of one capture as they appear in a folder. What was there before is ignored.
class TraceWatch {
 public:
  struct File {
    std::uintmax_t size = 0;
    std::filesystem::file_time_type written;
    bool is_new = false;
    bool is_trace = false;
    std::optional<int> rank;
    std::size_t stage = 0;            // 1 for the decode file of a capture by stage.
    std::optional<TraceCheck> check;  // Nothing since its last change.

    bool IsWhole() const { return check && check->whole; }
  };

  TraceWatch(std::filesystem::path folder, const TraceFormats& formats, const Ranks& ranks, bool by_stage);

  // Cheap: it lists the folder, and reads only the start of a changed file whose name says nothing.
  void Scan();
  // Reads the traces that have not changed between the last two scans.
  void Verify();

  // Whether the last stage has a file, whole or not, from some rank, or from all.
  bool HasBegun() const { return !RanksOf(stages_ - 1).empty(); }
  bool AllHaveBegun() const;
  // Every rank's file is whole, and so is any other trace.
  bool IsComplete() const;
  double SecondsSinceChange() const { return quiet_.Seconds(); }

  // 0 where nothing tells.
  std::int64_t ExpectedRanks() const;
  std::int64_t WholeTraces() const;
  // "no file from rank 2 (TP-2); x.trace.json.gz is incomplete". Empty where nothing is lacking.
  std::string Shortfall() const;
  // New files, traces or not.
  std::vector<std::pair<std::filesystem::path, File>> Files() const;

 private:
  // With repeats, since some engines' replicas share their numbers.
  std::vector<int> RanksOf(std::size_t stage) const;

  const std::filesystem::path folder_;
  const TraceFormats& formats_;
  const Ranks& ranks_;
  const std::size_t stages_;
  std::map<std::string, File> files_;
  std::vector<std::string> just_changed_;
  os::Stopwatch quiet_;
};

}  // namespace stepscope::profile
