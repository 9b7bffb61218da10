#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/core/units.h"
#include "diagnosis/deployment/server.h"
#include "knowledge/engines/startup_traits.h"

// Adds up the times and the memory that the processes of a server log while it starts.
namespace stepscope::logs {

// A process runs its parts one after another, so its times for one part add up, as those of a target and a draft model
// do. Processes run in parallel, so a part lasts as long as in the slowest. Time that is counted for an inner part is
// taken from the part around it, whether the log shows the nesting by the order of lines or `includes` states it.
class StartupTimes {
 public:
  // `time` is 0 if it is not known, and `duration` is what the line states.
  void Add(const engines::StartupLine& line, const std::string& process, Nanos time, std::optional<Nanos> duration);
  // `total` is the time from the first line to readiness. It is dropped if the parts do not fit into it.
  deployment::Startup Finish(std::optional<Nanos> total) const;

 private:
  struct Begun {
    Nanos time = 0;
    Nanos counted = 0;  // The process's `counted` at that time.
  };
  struct Process {
    std::map<std::string, Begun> begun;
    std::map<std::string, Nanos> times;
    Nanos counted = 0;  // The sum of `times`.
  };
  struct Part {
    std::string name;
    Nanos slowest = 0;
    Nanos end = 0;    // When the last process ended it, or 0 if that is not known.
    Nanos outer = 0;  // The longest time that was stated with `includes`.
    std::vector<std::string> includes;
  };

  Part& PartNamed(const std::string& name);

  std::map<std::string, Process> processes_;
  std::vector<Part> parts_;  // In the order in which the log first mentions them.
};

// Keeps each rank's memory apart, and reports the rank about which the log says most, or else the first by name.
// Lines that name no rank, such as those of a C++ library, fill in the parts that it lacks.
class StartupMemory {
 public:
  void Add(const engines::StartupLine& line, const std::string& rank, const std::map<std::string, std::int64_t>& bytes);
  // Returns weights, kv_cache, state_cache, graphs, activations, other and free. Any other part only serves `includes`.
  std::vector<deployment::MemoryPart> Finish() const;

 private:
  struct Rank {
    std::map<std::string, std::int64_t> stated, taken_from_free;
    std::int64_t lines = 0;
  };

  std::map<std::string, Rank> ranks_;
};

}  // namespace stepscope::logs
