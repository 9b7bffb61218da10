// The small text files of /proc and /sys, which come and go as we read them. Nothing here throws.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope::os {

// Empty where it cannot be read.
std::string ReadText(const std::string& path);
// The first line, as valid UTF-8.
std::string ReadLine(const std::string& path);
// The number that the file begins with, after any spaces.
std::optional<double> ReadNumber(const std::string& path);
// The number after `key` on the line that begins with it, as in "MemTotal: 5 kB".
std::optional<double> NumberAfter(std::string_view text, std::string_view key);

// Sorted, without those that begin with a dot.
std::vector<std::string> ListFolder(const std::string& path);
// Those of its entries that are numbers, sorted.
std::vector<int> ListIds(const std::string& path);

}  // namespace stepscope::os
