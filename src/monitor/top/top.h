#pragma once

#include <cstddef>
#include <string>

namespace stepscope::top {

struct TopOptions {
  std::string url;
  std::string file;    // A saved state, in place of the URL.
  std::string window;  // Empty: 10s live, and the whole run with `once`. "all" is the whole run.
  std::string interval = "1s";
  std::size_t rows = 0;  // 0: as many as fit.
  bool once = false;
};

// `stepscope top`. Prints one page where the output is no terminal.
void Top(const TopOptions& options);

}  // namespace stepscope::top
