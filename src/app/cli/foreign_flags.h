#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/core/warning.h"

namespace CLI {
class App;
class Validator;
}  // namespace CLI

// The flags of SGLang's and vLLM's clients that we accept and ignore, or refuse with a reason. They are in
// resources/client_flags.toml, and stay out of --help.
namespace stepscope::cli {

// One whose effect a user would miss adds to `warnings`.
void AddForeignFlags(CLI::App& app, Warnings& warnings);

// For --dataset-name and --backend: gives the reason for a value that only those clients take.
CLI::Validator RefuseForeignValue();

struct FlagSpellings {
  std::map<std::string, std::string> aliases;               // Our flag for each.
  std::map<std::string, std::vector<std::string>> clients;  // All flags of each engine's client.
  std::vector<std::string> dotted;                          // Flags whose JSON may be given key by key.
};
const FlagSpellings& ClientSpellings();

// Whether the command line has a flag that only vLLM's client knows.
bool UsesFlagOfVllm(const CLI::App& app);

}  // namespace stepscope::cli
