#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

namespace stepscope::os {

// From /proc/PID/stat. Times are in clock ticks.
struct ProcessStat {
  int parent = 0;
  bool zombie = false;
  double minor_faults = 0, major_faults = 0;
  double user_ticks = 0, system_ticks = 0, start_ticks = 0;
  double threads = 0;
  double virtual_bytes = 0, resident_pages = 0;
};

// `root` stands before "/proc" and "/sys" here and in the other sensors. It is empty outside tests.
std::optional<ProcessStat> ReadProcessStat(const std::string& root, int pid);

// A process and its descendants. One that loses its parent stays a member.
class ProcessTree {
 public:
  explicit ProcessTree(int top, std::string root = {}) : root_(std::move(root)), members_{top} {}

  // Reads only the processes that are new since the last call, so a crowded host costs little.
  const std::set<int>& Refresh();
  // Whether a member holds a socket that listens on this TCP port. Nothing is contacted.
  bool ListensOn(int port) const;

 private:
  std::string root_;
  std::set<int> members_;
  std::vector<int> seen_;
};

}  // namespace stepscope::os
