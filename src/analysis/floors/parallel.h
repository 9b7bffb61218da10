#pragma once

#include <string>

namespace stepscope::floors {

// The layout that the user gives with --parallel. A size is 0 if it was not given.
struct Parallel {
  int tensor = 0, data = 0, expert = 0, pipeline = 0;

  bool is_given() const { return tensor + data + expert + pipeline > 0; }
};

// Parses a list such as "tp=4,dp=2". Throws InputError.
Parallel ParseParallel(const std::string& text);

}  // namespace stepscope::floors
