#include "app/cli/syntax.h"

#include <CLI/CLI.hpp>
#include <map>

#include "app/cli/command.h"
#include "base/core/pattern.h"
#include "base/core/resources.h"
#include "base/core/text.h"
#include "base/core/toml_reader.h"

namespace stepscope::cli {
namespace {

struct CommandHelp {
  std::vector<std::string> common;
  std::map<std::string, std::string> flags;
};

void ReadTable(const TableReader& table, CommandHelp& help) {
  table.Read({{"common", help.common}, {"flags", help.flags}});
}

// Returns the command's own descriptions together with those that all commands share.
CommandHelp LoadHelp(const std::string& command) {
  CommandHelp shared;
  std::map<std::string, CommandHelp> commands;
  TableReader::Parse({"help.toml", ResourceContent("help.toml")}, [&](const TableReader& table) {
    table.Read({{"flags", shared.flags}, {"commands", commands}});
  });
  commands[command].flags.merge(shared.flags);
  return commands[command];
}

// CLI11 exposes a value's type and validators only as text, such as "TEXT:{bash,zsh}" or "INT:INT in [1 - 8]".
void DescribeValue(const CLI::Option& option, FlagSyntax& flag) {
  const std::string type = option.get_type_name();
  if (const std::size_t open = type.find('{'); open != type.npos) {
    for (const auto choice : Split(std::string_view(type).substr(open + 1, type.find('}') - open - 1), ','))
      flag.choices.emplace_back(choice);
  }
  // A validator's text is never a single word in capitals, so the colon of "IN:OUT" is part of the placeholder.
  static const Pattern kTwoWords("^[A-Z]+:[A-Z]+$");
  flag.value = kTwoWords.FoundIn(type) ? type : type.substr(0, type.find(':'));
  if (flag.value == "INT" || flag.value == "UINT") flag.value = "N";
  if (flag.value == "FLOAT") flag.value = "NUMBER";
  if (flag.value.empty()) flag.value = "TEXT";
  flag.default_value = option.get_default_str();
}

FlagSyntax FlagSyntaxOf(const CLI::Option& option) {
  FlagSyntax flag{.name = option.get_name(),
                  .group = option.get_group(),
                  .variable = option.get_envname(),
                  .repeats = option.get_expected_max() > 1,
                  .required = option.get_required()};
  for (const std::string& name : option.get_snames()) flag.names.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) flag.names.push_back("--" + name);
  if (option.get_items_expected_max() > 0) DescribeValue(option, flag);
  if (flag.names.empty()) flag.value = flag.name;
  return flag;
}

}  // namespace

std::vector<std::string> Syntax::FlagNames() const {
  std::vector<std::string> names;
  for (const FlagSyntax& flag : flags) names.insert(names.end(), flag.names.begin(), flag.names.end());
  return names;
}

Syntax SyntaxOf(const CLI::App& app) {
  CommandHelp help = LoadHelp(app.get_name());
  const Command* command = FindCommand(app.get_name());
  Syntax syntax{.name = app.get_name(),
                .summary = app.get_description(),
                .footer = app.get_footer(),
                .takes_command_line = command != nullptr && command->takes_command_line,
                .common = help.common};
  for (const CLI::Option* option : app.get_options()) {
    if (option->get_group().empty()) continue;
    FlagSyntax flag = FlagSyntaxOf(*option);
    flag.help = help.flags[flag.name];
    (flag.names.empty() ? syntax.positionals : syntax.flags).push_back(std::move(flag));
  }
  for (const CLI::App* subcommand : app.get_subcommands([](const CLI::App*) { return true; }))
    syntax.commands.push_back(SyntaxOf(*subcommand));
  return syntax;
}

}  // namespace stepscope::cli
