#pragma once

#include <array>
#include <string>
#include <string_view>

#include "serving/console/entry.h"

namespace stepscope::console {

// The last bytes of standard output and of standard error, as they came.
class ConsoleTail {
 public:
  void Feed(Stream stream, std::string_view bytes);
  // Bytes were lost here.
  void Skip() { streams_ = {{{"", true}, {"", true}}}; }
  // Whole lines only, since half a key would not be recognised: those of standard output first.
  std::string Lines(std::size_t most_of_each) const;

 private:
  struct Tail {
    std::string bytes;
    bool lacks_start = false;
  };
  std::array<Tail, 2> streams_;
};

}  // namespace stepscope::console
