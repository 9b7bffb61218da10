#include <fmt/core.h>

#include <algorithm>

#include "app/cli/client_flags.h"
#include "app/cli/syntax.h"
#include "base/core/text.h"
#include "base/render/document.h"

namespace stepscope::cli {
namespace {

constexpr std::size_t kMinHelpWidth = 40, kDefaultHelpWidth = 100, kMaxHelpWidth = 120;
// Longer lists of choices are shown in the description instead of beside the flag.
constexpr std::size_t kMaxChoicesWidth = 26;

// The text starts at column `indent`, and its later lines are indented to match.
std::string WrapHelp(std::string_view text, std::size_t indent, std::size_t width) {
  return Join(render::Wrap(text, width - indent), '\n' + std::string(indent, ' ')) + '\n';
}

std::string HelpRow(const std::string& term, const std::string& text, std::size_t column, std::size_t width) {
  const std::string left = "  " + WrapHelp(term, 2, width);
  const std::string start =
      left.size() < column ? fmt::format("  {:<{}}", term, column - 2) : left + std::string(column, ' ');
  return start + WrapHelp(text, column, width);
}

std::string PositionalTerm(const FlagSyntax& flag) { return flag.name + (flag.repeats ? "..." : ""); }

std::string FlagRow(const FlagSyntax& flag, std::size_t column, std::size_t width) {
  std::string value = flag.value, text = flag.help;
  if (const std::string choices = Join(flag.choices, "|"); choices.size() > kMaxChoicesWidth) {
    text.insert(std::min(text.find(" Default:"), text.size()), " Choices: " + Join(flag.choices, ", ") + ".");
  } else if (!choices.empty()) {
    value = choices;
  }
  // A command's own description may state another default than that of the flag's shared definition.
  if (!flag.default_value.empty() && !Contains(text, " Default:")) text += " Default: " + flag.default_value + ".";
  if (!flag.variable.empty()) text += " It can also be set with $" + flag.variable + ".";
  const std::string term = flag.names.empty() ? PositionalTerm(flag) : Join(flag.names, ", ") + " " + value;
  return HelpRow(std::string(Trim(term)), text, column, width);
}

// Returns the flags that --help shows, in order and without other tools' spellings.
std::vector<FlagSyntax> CommonFlags(const Syntax& syntax) {
  if (syntax.common.empty()) return syntax.flags;
  const auto& aliases = KnownClientFlags().aliases;
  std::vector<FlagSyntax> flags;
  for (const std::string& name : syntax.common) {
    const auto found = std::ranges::find(syntax.flags, name, &FlagSyntax::name);
    if (found == syntax.flags.end()) continue;
    flags.push_back(*found);
    if (!aliases.contains(name)) continue;
    for (const std::string& alias : aliases.at(name)) std::erase(flags.back().names, alias);
  }
  return flags;
}

std::string Usage(const Syntax& syntax) {
  if (!syntax.commands.empty()) return "stepscope COMMAND [OPTIONS]";
  std::string usage = "stepscope " + syntax.name + " [OPTIONS]";
  for (const FlagSyntax& positional : syntax.positionals)
    usage +=
        positional.required || positional.repeats ? " " + PositionalTerm(positional) : " [" + positional.name + "]";
  return usage + (syntax.takes_command_line ? " [-- SERVER...]" : "");
}

}  // namespace

std::string HelpText(const Syntax& syntax, bool all, std::size_t width) {
  width = width == 0 ? kDefaultHelpWidth : std::clamp(width, kMinHelpWidth, kMaxHelpWidth);
  const std::size_t column = width < 72 ? 6 : (syntax.commands.empty() ? 30 : 16);
  std::string text = WrapHelp(syntax.summary, 0, width) + "\nUsage: " + Usage(syntax) + "\n";
  if (!syntax.commands.empty()) text += "\nCommands:\n";
  for (const Syntax& command : syntax.commands) text += HelpRow(command.name, command.summary, column, width);
  if (!syntax.positionals.empty()) text += "\nArguments:\n";
  for (const FlagSyntax& flag : syntax.positionals) text += FlagRow(flag, column, width);

  for (std::vector<FlagSyntax> flags = all ? syntax.flags : CommonFlags(syntax); !flags.empty();) {
    const std::string group = flags.front().group;
    text += "\n" + group + ":\n";
    for (const FlagSyntax& flag : flags) text += flag.group == group ? FlagRow(flag, column, width) : "";
    std::erase_if(flags, [&](const FlagSyntax& flag) { return flag.group == group; });
  }
  // Examples are never wrapped, so that they can be pasted.
  text += "\n" + syntax.footer + "\n";
  if (!all) {
    const std::string command = syntax.commands.empty() ? "stepscope " + syntax.name : syntax.name;
    return text + "\n" + WrapHelp("To see every flag, run " + command + " --help-all.", 0, width);
  }
  for (const Syntax& command : syntax.commands)
    text += fmt::format("\n== stepscope {} ==\n\n{}", command.name, HelpText(command, all, width));
  return text;
}

}  // namespace stepscope::cli
