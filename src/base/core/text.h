#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope {

inline bool Contains(std::string_view text, std::string_view part) { return text.find(part) != text.npos; }
std::string Lower(std::string_view text);
std::string_view Trim(std::string_view text);
std::vector<std::string_view> Split(std::string_view text, char separator);
std::string Replaced(std::string_view text, std::string_view each, std::string_view with);
std::string Join(const std::vector<std::string>& parts, std::string_view separator);
// Ascending numbers with their runs folded: "0-3, 6".
std::string JoinRuns(const std::vector<int>& numbers, std::string_view through = "-");

// Whole numbers in full, others in the shortest form that reads back the same.
void AppendNumber(double value, std::string& out);
void AppendUtf8(char32_t code_point, std::string& out);
// Each invalid byte becomes U+FFFD.
std::string ValidUtf8(std::string_view text);
// One line of valid UTF-8 that cannot steer a terminal: control and direction characters become visible escapes.
std::string Printable(std::string_view text);
// Counted in code points. The text must be valid UTF-8.
std::size_t DisplayWidth(std::string_view text);
// Drops the middle, since names and paths differ at both ends.
std::string Shorten(std::string_view text, std::size_t width);
// One word for a POSIX shell.
std::string ShellQuote(std::string_view word);

}  // namespace stepscope
