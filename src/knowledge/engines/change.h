#pragma once

#include <map>
#include <string>
#include <vector>

namespace stepscope::engines {

// An edit of the launch line.
struct Change {
  std::vector<std::string> flags;  // Words to add. "{size}" stands for the step's tokens, else its batch size.
  std::map<std::string, std::string> env;
  std::vector<std::string> remove;  // Flags to drop, where the line has them.

  bool empty() const { return flags.empty() && env.empty() && remove.empty(); }
};

}  // namespace stepscope::engines
