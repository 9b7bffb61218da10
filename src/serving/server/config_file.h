#pragma once

#include <filesystem>
#include <string>

#include "knowledge/engines/server_traits.h"
#include "serving/server/shell_words.h"

namespace stepscope::server {

// Both convert an engine's YAML config file to flags: "a: 1" becomes "--a 1", a list gives several values, and a nested
// table becomes JSON. They throw InputError with a clause that says what is wrong with the file.
Words FlagsOfConfig(const std::string& yaml, const engines::FlagSyntax& syntax);
Words ReadConfigFile(const std::filesystem::path& file, const engines::FlagSyntax& syntax);

}  // namespace stepscope::server
