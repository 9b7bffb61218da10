#pragma once

#include <string>
#include <vector>

namespace CLI {
class App;
}

// CLI11's definitions as plain data, from which help, suggestions and completion are all made.
namespace stepscope::cli {

struct FlagSyntax {
  std::vector<std::string> names;  // With their dashes. None for a positional argument.
  std::string value;               // Such as "FILE"; empty for a switch.
  std::vector<std::string> choices;
  std::string help, group, default_value, variable;
  bool required = false;
  bool repeats = false;
};

struct Syntax {
  std::string name, summary, footer;
  bool takes_command_line = false;
  std::vector<FlagSyntax> flags, positionals;  // Without the hidden ones.
  std::vector<Syntax> commands;
};

Syntax SyntaxOf(const CLI::App& app);

// `width` is in columns; 0 is the usual width.
std::string HelpText(const Syntax& syntax, std::size_t width);

// For "bash", "zsh" or "fish".
std::string CompletionScript(const Syntax& program, const std::string& shell);

// Error messages that name the nearest thing that exists.
std::string UnknownCommandMessage(const Syntax& program, const std::string& word);
std::string UnknownFlagMessage(const Syntax& program, const Syntax& command, const std::string& word);

}  // namespace stepscope::cli
