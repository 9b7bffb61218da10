#pragma once

#include <string>
#include <vector>

namespace CLI {
class App;
}

// CLI11's definitions and resources/help.toml as plain data, from which help, suggestions and completion are made.
namespace stepscope::cli {

struct FlagSyntax {
  std::string name;                // The first long name, or a positional argument's name.
  std::vector<std::string> names;  // Every spelling, with its dashes. Empty for a positional argument.
  std::string value;               // A placeholder such as "FILE". Empty for a switch.
  std::vector<std::string> choices;
  std::string help, group, default_value, variable;
  bool repeats = false, required = false;
};

struct Syntax {
  std::string name, summary, footer;
  bool takes_command_line = false;
  std::vector<FlagSyntax> flags, positionals;  // Hidden flags are left out.
  std::vector<std::string> common;             // The flags that --help shows. Empty means all of them.
  std::vector<Syntax> commands;

  std::vector<std::string> FlagNames() const;  // Every spelling of every flag.
};

Syntax SyntaxOf(const CLI::App& app);

// Returns the text of --help, or of --help-all if `all` is set. `width` is in columns, and 0 selects the default.
std::string HelpText(const Syntax& syntax, bool all, std::size_t width);

// These error messages suggest the nearest command or flag that exists.
std::string UnknownCommandMessage(const Syntax& program, const std::string& word);
std::string UnknownFlagMessage(const Syntax& program, const Syntax& command, const std::string& word);

}  // namespace stepscope::cli
