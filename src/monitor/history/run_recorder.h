#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "monitor/history/records.h"
#include "monitor/history/writer.h"

namespace stepscope::history {

// Keeps one wrapper's records in a history, whatever happens to the file or to the clock. Whatever could not be written
// is written by the next call. A damaged database is set aside, and a new one is started. If the system clock is set,
// the run continues as a new run, so that each record has the time that the clock showed when it was made.
class RunRecorder {
 public:
  // What the wrapper knows now. Its times come from a monotonic clock.
  struct Update {
    Nanos now_ns = 0;
    Nanos clock_step_ns = 0;  // How far the system clock is ahead of the monotonic one.
    std::string exit;
    std::span<const Row> rows;  // The latest rows, oldest first.
    std::span<const Incident> incidents;
  };

  RunRecorder(std::filesystem::path folder, Run run);

  // Throws Error if nothing could be written.
  void Write(const Update& update);
  // Says what happened to a database that was damaged or lost, or is empty if none was.
  const std::string& repair() const { return repair_; }

 private:
  // The part of the run between two changes of the system clock.
  struct Part {
    Run run;  // Its times follow the system clock.
    Nanos step_ns = 0;
    int first_incident = 0;
    std::optional<std::int64_t> written_second;
    std::optional<Run> written_run;
    std::vector<Incident> written_incidents;
  };

  void FollowClock(const Update& update);
  void WriteParts(const Update& update);
  void WritePart(Part& part, const Part* next, const Update& update);

  const std::filesystem::path folder_;
  std::vector<Part> parts_;
  int next_incident_ = 0;
  std::optional<Writer> writer_;
  std::string repair_;
};

}  // namespace stepscope::history
