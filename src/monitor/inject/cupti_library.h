#pragma once

#include <string>

#include "monitor/inject/cupti_abi.h"

namespace stepscope::inject {

struct CuptiLibrary {
  cupti::Functions call{};
  std::string path;
  std::uint32_t version = 0;
  std::string problem;  // Why it cannot be used, with the remedy; empty if it can.

  // Such as "CUPTI_ERROR_NOT_INITIALIZED (15)".
  std::string Describe(cupti::Result result) const;
};

// The copy that the process has loaded already, since two would fight over the driver. Else `chosen`, if given. Else
// the copy beside the process's CUDA runtime, in a toolkit, or on the library path.
CuptiLibrary LoadCupti(const std::string& chosen);

}  // namespace stepscope::inject
