#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/pattern.h"
#include "diagnosis/console/entry.h"

namespace stepscope::observer {

// Finds the lines of an HTTP access log in console text, which arrives in pieces of any size.
class AccessLog {
 public:
  // Returns the route of each line that these bytes complete. `line_pattern` has the group `route`.
  std::vector<std::string> Feed(console::Stream stream, std::string_view bytes, const Pattern& line_pattern);

 private:
  std::array<std::string, 2> unfinished_;  // Of standard output and standard error.
};

}  // namespace stepscope::observer
