#pragma once

#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "monitor/history/records.h"
#include "monitor/history/writer.h"

namespace stepscope::history {

// Keeps one wrapper's records in a history, whatever happens to the file or to the clock. What could not be written is
// written by the next call. A damaged database is set aside, and a new one begun. When the clock is stepped, the run
// goes on as a new run, so each record has the time that the clock showed when it was made.
class Recording {
 public:
  // What the wrapper knows now. Its times are those of a clock that never steps.
  struct Present {
    Nanos now_ns = 0;
    Nanos clock_step_ns = 0;  // How far the machine's clock is ahead of that one.
    std::string exit;
    std::span<const Row> rows;  // The latest, oldest first.
    std::span<const Incident> incidents;
  };

  Recording(std::filesystem::path folder, Run run);

  // Throws Error where nothing could be written.
  void Write(const Present& present);
  // What has become of a database that was damaged or lost. Empty where none was.
  const std::string& repair() const { return repair_; }

 private:
  // The part of the run between two steps of the clock.
  struct Part {
    Run run;  // By the machine's clock.
    Nanos step_ns = 0;
    int first_incident = 0;
    std::optional<std::int64_t> written_second;
    std::optional<Run> written_run;
    std::vector<Incident> written_incidents;
  };

  void FollowClock(const Present& present);
  void WriteParts(const Present& present);
  void WritePart(Part& part, const Part* next, const Present& present);

  const std::filesystem::path folder_;
  std::vector<Part> parts_;
  int next_incident_ = 0;
  std::optional<Writer> writer_;
  std::string repair_;
};

}  // namespace stepscope::history
