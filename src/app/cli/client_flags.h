#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/core/warning.h"

namespace CLI {
class App;
class Validator;
}  // namespace CLI

// Compatibility with the command lines of the tools that Stepscope replaces, from resources/client_flags.toml.
namespace stepscope::cli {

struct UnsupportedFlags {
  std::vector<std::string> switches, options, values;
  std::string text;  // What to do instead.
};

// The resource file explains each field.
struct ClientFlags {
  std::map<std::string, std::vector<std::string>> aliases, clients;
  std::vector<std::string> vllm_only, dotted;
  std::vector<UnsupportedFlags> ignored, refused;
};
const ClientFlags& KnownClientFlags();

// Appends the aliases of the first name to a comma-separated list of names, as CLI11 takes it.
std::string WithAliases(const std::string& names);

// Adds the flags that are ignored or refused, which help does not show. An ignored flag whose effect a user would miss
// adds to `warnings`.
void AddUnsupportedFlags(CLI::App& app, Warnings& warnings);

// Explains why a value of --dataset-name or --backend that only other clients take is refused.
CLI::Validator RefuseUnsupportedValue();

// For a command that sends load, rewrites what the parsers of SGLang's and vLLM's clients also accept (underscores,
// unique prefixes and dotted keys) as full flag names. Values, unknown words and everything after "--" are unchanged.
// Throws InputError for an ambiguous prefix.
void ExpandFlagNames(const CLI::App& command, std::vector<std::string>& arguments);

}  // namespace stepscope::cli
