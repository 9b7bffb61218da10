#include <algorithm>

#include "app/cli/syntax.h"
#include "base/core/text.h"
#include "base/render/document.h"

namespace stepscope::cli {
namespace {

constexpr std::size_t kUsualWidth = 100;
constexpr std::size_t kNarrowest = 40;

// Goes on from column `indent`, and indents further lines as far.
std::string WrapHelp(std::string_view text, std::size_t indent, std::size_t width) {
  return Join(render::Wrap(text, width - indent), '\n' + std::string(indent, ' ')) + '\n';
}

std::string HelpRow(const std::string& term, const std::string& text, std::size_t column, std::size_t width) {
  std::string left = "  " + WrapHelp(term, 2, width);
  if (text.empty()) return left;
  const std::string lead = left.size() < column
                               ? left.substr(0, left.size() - 1) + std::string(column + 1 - left.size(), ' ')
                               : left + std::string(column, ' ');
  return lead + WrapHelp(text, column, width);
}

std::string TermOf(const FlagSyntax& flag) {
  const std::string value = flag.choices.empty() ? flag.value : Join(flag.choices, "|");
  if (flag.names.empty()) return value + (flag.repeats ? "..." : "");
  return Join(flag.names, ", ") + (value.empty() ? "" : " " + value);
}

std::string ExplanationOf(const FlagSyntax& flag) {
  std::string text = flag.help;
  const auto add = [&](const std::string& sentence) {
    text += (text.empty() ? "" : (text.ends_with('.') ? " " : ". ")) + sentence;
  };
  if (flag.required && !flag.names.empty()) add("Required");
  if (!flag.default_value.empty() && flag.default_value != "[]") add("Default: " + flag.default_value);
  if (!flag.variable.empty()) add("Also $" + flag.variable);
  return text;
}

std::string UsageOf(const Syntax& syntax) {
  if (!syntax.commands.empty()) return "stepscope COMMAND [OPTIONS]";
  std::string usage = "stepscope " + syntax.name + " [OPTIONS]";
  for (const FlagSyntax& positional : syntax.positionals) usage += " " + TermOf(positional);
  return usage + (syntax.takes_command_line ? " [-- SERVER...]" : "");
}

}  // namespace

std::string HelpText(const Syntax& syntax, std::size_t width) {
  width = width == 0 ? kUsualWidth : std::clamp(width, kNarrowest, kUsualWidth + 20);
  const std::size_t column = width < 72 ? 6 : (syntax.commands.empty() ? 30 : 16);
  std::string text = WrapHelp(syntax.summary, 0, width) + "\nUsage: " + UsageOf(syntax) + "\n";
  if (!syntax.commands.empty()) text += "\nCommands:\n";
  for (const Syntax& command : syntax.commands) text += HelpRow(command.name, command.summary, column, width);
  if (!syntax.positionals.empty()) text += "\nArguments:\n";
  for (const FlagSyntax& flag : syntax.positionals) text += HelpRow(TermOf(flag), ExplanationOf(flag), column, width);

  std::vector<std::string> groups;
  for (const FlagSyntax& flag : syntax.flags) {
    if (std::find(groups.begin(), groups.end(), flag.group) == groups.end()) groups.push_back(flag.group);
  }
  for (const std::string& group : groups) {
    text += "\n" + group + ":\n";
    for (const FlagSyntax& flag : syntax.flags) {
      if (flag.group == group) text += HelpRow(TermOf(flag), ExplanationOf(flag), column, width);
    }
  }
  // Examples are never wrapped, so that they can be pasted.
  return syntax.footer.empty() ? text : text + "\n" + std::string(Trim(syntax.footer)) + "\n";
}

}  // namespace stepscope::cli
