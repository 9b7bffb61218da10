#pragma once

#include <filesystem>
#include <string>

#include "knowledge/engines/server_traits.h"
#include "serving/server/shell_words.h"

namespace stepscope::server {

// The flags that an engine's YAML file of options stands for: "a: 1" is "--a 1", a list gives several values, and a
// nested table is JSON. Both throw InputError, with a clause that says what is wrong with the file.
Words FlagsOfConfig(const std::string& yaml, const engines::FlagSyntax& syntax);
Words ReadConfigFile(const std::filesystem::path& file, const engines::FlagSyntax& syntax);

}  // namespace stepscope::server
