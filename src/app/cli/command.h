#pragma once

#include <functional>
#include <string>
#include <vector>

namespace CLI {
class App;
}

namespace stepscope::cli {

// Runs a command once its flags are parsed and returns the exit status. `trailing` is whatever followed "--".
using Runner = std::function<int(const std::vector<std::string>& trailing)>;

struct Command {
  int order = 0;  // Its place in --help.
  std::string name;
  std::string summary;
  std::string examples;
  // The words after "--" are another program's command line. Otherwise they are ordinary positional arguments.
  bool takes_command_line = false;
  // Adds the flags to the subcommand.
  Runner (*define)(CLI::App& app) = nullptr;
};

// Each command's file holds `const bool kXRegistered = Register({...});`.
bool Register(Command command);
const std::vector<Command>& Commands();

}  // namespace stepscope::cli
