// Converts between a command's words and the text that a shell reads.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope::server {

using Words = std::vector<std::string>;

// Splits at whitespace and operators and removes quotes, as a shell does. Nothing is expanded.
Words ShellWords(std::string_view script);

// Returns one printable line that a shell would split into these words. Only the whitespace inside JSON may differ.
std::string ShellLine(const Words& words);

// Counts the leading words of the form NAME=value, which a shell treats as variables.
std::size_t CountAssignments(const Words& words);

}  // namespace stepscope::server
