// Reads the small text files of /proc and /sys, which can vanish at any moment. Nothing here throws.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope::os {

// Returns "" if the file cannot be read.
std::string ReadText(const std::string& path);
// Returns the first line, as valid UTF-8.
std::string ReadLine(const std::string& path);
// Returns the number that the file begins with, after any spaces.
std::optional<double> ReadNumber(const std::string& path);
// Returns the number after `key` on the line that begins with it, as in "MemTotal: 5 kB".
std::optional<double> NumberAfter(std::string_view text, std::string_view key);

// Returns the sorted names of the entries that are not hidden.
std::vector<std::string> ListFolder(const std::string& path);
// Returns the entries whose names are numbers, in ascending order.
std::vector<int> ListIds(const std::string& path);

}  // namespace stepscope::os
