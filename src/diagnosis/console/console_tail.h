#pragma once

#include <array>
#include <deque>
#include <string>

#include "diagnosis/console/console_filter.h"

namespace stepscope::console {

// Keeps the last lines of standard output and of standard error. A progress bar keeps only its last state.
class ConsoleTail {
 public:
  static constexpr std::size_t kMaxLines = 150;

  void Add(const CleanLine& line);
  // Returns standard output's lines first, made safe for a terminal.
  std::string Lines(std::size_t max_per_stream) const;

 private:
  struct Tail {
    std::deque<std::string> lines;
    bool overwrites = false;  // The last line ended with a carriage return alone.
  };
  std::array<Tail, 2> streams_;
};

}  // namespace stepscope::console
