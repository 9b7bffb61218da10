#pragma once

#include <map>
#include <string>
#include <vector>

namespace stepscope::engines {

// A change to the launch command.
struct Change {
  std::vector<std::string> flags;  // Words to add. "{size}" stands for the step's tokens, or else its batch size.
  std::map<std::string, std::string> env;
  std::vector<std::string> remove;  // Flags to remove, if the command has them.

  bool empty() const { return flags.empty() && env.empty() && remove.empty(); }
};

}  // namespace stepscope::engines
