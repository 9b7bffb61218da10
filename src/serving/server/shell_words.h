// Between a command's words and the text that a shell reads.
#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

namespace stepscope::server {

using Words = std::vector<std::string>;

// Splits as a shell does, at blanks and operators, and removes quotes. Nothing is expanded.
Words ShellWords(std::string_view script);

// One printable line that gives these words when it is pasted into a shell. Only the blanks in JSON may differ.
std::string ShellLine(const Words& words);

// How many words of the form NAME=value the command begins with. A shell takes them for variables.
std::size_t CountAssignments(const Words& words);

}  // namespace stepscope::server
