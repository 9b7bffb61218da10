#pragma once

#include <string>

#include "monitor/inject/cupti_abi.h"

namespace stepscope::inject {

struct CuptiLibrary {
  cupti::Functions call{};
  std::string path;
  std::uint32_t version = 0;
  std::string problem;  // Why it cannot be used, with the remedy; empty if it can.

  // Returns text such as "CUPTI_ERROR_NOT_INITIALIZED (15)".
  std::string Describe(cupti::Result result) const;
};

// Uses the copy of CUPTI that the process has already loaded, since two copies would conflict. Otherwise it loads
// `chosen` if given, or else a copy beside the process's CUDA runtime, in a toolkit, or on the library path.
CuptiLibrary LoadCupti(const std::string& chosen);

}  // namespace stepscope::inject
