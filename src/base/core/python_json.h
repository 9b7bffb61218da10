#pragma once

#include <string>

namespace stepscope {

// Makes valid JSON of what Python's json module writes: NaN and Infinity become null, and an unpaired surrogate
// becomes U+FFFD. Text that is already valid, or that has other errors, is returned unchanged.
std::string RepairPythonJson(std::string text);

}  // namespace stepscope
