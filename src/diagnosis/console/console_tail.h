#pragma once

#include <array>
#include <deque>
#include <string>
#include <string_view>

#include "diagnosis/console/console_filter.h"

namespace stepscope::console {

// The last lines of standard output and of standard error. Of a progress bar it keeps the last state.
class ConsoleTail {
 public:
  static constexpr std::size_t kMostLines = 150;

  void Add(const CleanLine& line);
  // Those of standard output first, fit for a terminal.
  std::string Lines(std::size_t most_of_each) const;

 private:
  struct Tail {
    std::deque<std::string> lines;
    bool overwrites = false;  // The last line ended with a carriage return alone.
  };
  std::array<Tail, 2> streams_;
};

}  // namespace stepscope::console
