#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace stepscope {

// Something that the user should know about a result. `code` is part of the JSON contract.
struct Warning {
  std::string code;
  std::string message;
  std::int64_t count = 1;
};

using Warnings = std::vector<Warning>;

}  // namespace stepscope
