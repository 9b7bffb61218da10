#include "app/cli/syntax.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "app/cli/command.h"
#include "base/core/pattern.h"
#include "base/core/text.h"

namespace stepscope::cli {
namespace {

// CLI11 tells a value's type and its validators only as text: "TEXT:{bash,zsh}", "INT:INT in [1 - 8]".
void DescribeValue(const CLI::Option& option, FlagSyntax& flag) {
  const std::string type = option.get_type_name();
  const std::size_t open = type.find('{');
  if (open != type.npos) {
    for (const auto choice : Split(std::string_view(type).substr(open + 1, type.find('}') - open - 1), ',')) {
      flag.choices.emplace_back(choice);
    }
  }
  // A validator's text is never a word in capitals alone, as the second half of "IN:OUT" is.
  static const Pattern kTwoWords("^[A-Z]+:[A-Z]+$");
  flag.value = kTwoWords.FoundIn(type) ? type : type.substr(0, type.find(':'));
  if (flag.value == "INT" || flag.value == "UINT") flag.value = "N";
  if (flag.value == "FLOAT") flag.value = "NUMBER";
  if (flag.value.empty()) flag.value = "TEXT";
}

FlagSyntax FlagSyntaxOf(const CLI::Option& option) {
  FlagSyntax flag{.help = option.get_description(),
                  .group = option.get_group(),
                  .variable = option.get_envname(),
                  .required = option.get_required(),
                  .repeats = option.get_expected_max() > 1};
  for (const std::string& name : option.get_snames()) flag.names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) flag.names.push_back("--" + name);
  if (option.get_items_expected_max() > 0) {
    DescribeValue(option, flag);
    flag.default_value = option.get_default_str();
  }
  if (flag.names.empty()) flag.value = option.get_name();
  return flag;
}

}  // namespace

Syntax SyntaxOf(const CLI::App& app) {
  Syntax syntax{.name = app.get_name(), .summary = app.get_description(), .footer = app.get_footer()};
  syntax.takes_command_line = std::any_of(Commands().begin(), Commands().end(), [&](const Command& command) {
    return command.takes_command_line && command.name == syntax.name;
  });
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_group().empty()) continue;
    FlagSyntax flag = FlagSyntaxOf(*option);
    (flag.names.empty() ? syntax.positionals : syntax.flags).push_back(std::move(flag));
  }
  for (const CLI::App* command : app.get_subcommands([](const CLI::App*) { return true; })) {
    syntax.commands.push_back(SyntaxOf(*command));
  }
  return syntax;
}

}  // namespace stepscope::cli
