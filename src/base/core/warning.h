#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace stepscope {

// Something that the user should know about a result. `code` is part of the JSON contract.
struct Warning {
  std::string code;
  std::string message;
  std::int64_t count = 1;
  bool is_damage = false;  // Part of the input is lost or wrong, which --strict refuses.
};

inline Warning Damage(std::string code, std::string message, std::int64_t count = 1) {
  return {std::move(code), std::move(message), count, true};
}

using Warnings = std::vector<Warning>;

// Adds the warning unless there already is one with the same code.
inline void WarnOnce(Warnings& warnings, Warning warning) {
  if (std::ranges::count(warnings, warning.code, &Warning::code) == 0) warnings.push_back(std::move(warning));
}

}  // namespace stepscope
