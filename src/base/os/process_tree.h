#pragma once

#include <set>
#include <string>
#include <utility>
#include <vector>

namespace stepscope::os {

// Tracks a process and its descendants. A process stays a member after its parent exits.
class ProcessTree {
 public:
  explicit ProcessTree(int top, std::string root = {}) : root_(std::move(root)), members_{top} {}

  // Reads only the processes that are new since the last call, so a crowded host costs little.
  const std::set<int>& Refresh();

 private:
  std::string root_;
  std::set<int> members_;
  std::vector<int> seen_;
};

}  // namespace stepscope::os
