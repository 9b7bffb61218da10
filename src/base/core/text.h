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
// Formats ascending numbers with consecutive ones as ranges, such as "0-3, 6".
std::string JoinRuns(const std::vector<int>& numbers, std::string_view through = "-");

// Writes a whole number in full, and any other in the shortest form that parses back to the same value.
void AppendNumber(double value, std::string& out);
void AppendUtf8(char32_t code_point, std::string& out);
// Replaces each invalid sequence with U+FFFD.
std::string ValidUtf8(std::string_view text);
// Returns one line of valid UTF-8 that is safe on a terminal: control and direction characters become escapes.
std::string Printable(std::string_view text);
// Counts code points. The text must be valid UTF-8.
std::size_t DisplayWidth(std::string_view text);
// Replaces the middle with an ellipsis, because names and paths differ at both ends.
std::string Shorten(std::string_view text, std::size_t width);
// Quotes the text, if necessary, as one word for a POSIX shell.
std::string ShellQuote(std::string_view word);

}  // namespace stepscope
