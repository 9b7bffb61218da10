#pragma once

#include <algorithm>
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
  std::string summary;  // One sentence.
  std::string examples;
  // The words after "--" are another program's command line. Otherwise they are ordinary positional arguments.
  bool takes_command_line = false;
  // Adds the flags to the subcommand. Their descriptions go in resources/help.toml.
  Runner (*define)(CLI::App& app) = nullptr;
};

inline std::vector<Command>& Commands() {
  static std::vector<Command> commands;
  return commands;
}

// Each command's file holds `const bool kXRegistered = Register({...});`.
inline bool Register(Command command) {
  const auto place = std::ranges::upper_bound(Commands(), command.order, {}, &Command::order);
  Commands().insert(place, std::move(command));
  return true;
}

// Returns null if there is no such command.
inline const Command* FindCommand(const std::string& name) {
  const auto found = std::ranges::find(Commands(), name, &Command::name);
  return found == Commands().end() ? nullptr : &*found;
}

}  // namespace stepscope::cli
