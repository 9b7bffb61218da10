#pragma once

#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace stepscope::cli {

// For a command that takes load flags, rewrites the spellings that SGLang's and vLLM's clients accept into the flags'
// full names: underscores, unique prefixes, aliases and dotted keys. Full names, flags' values, unknown words and
// everything after "--" stay as they are. Throws InputError for a prefix that is ambiguous.
void RespellClientFlags(const CLI::App& command, std::vector<std::string>& arguments);

}  // namespace stepscope::cli
