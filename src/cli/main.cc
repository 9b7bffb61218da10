#include <CLI/CLI.hpp>
#include <algorithm>
#include <iostream>
#include <map>

#include "base/error.h"
#include "base/terminal.h"
#include "base/version.h"
#include "cli/command.h"

namespace stepscope::cli {
namespace {

// Cuts another program's command line off the arguments, so that CLI11 never interprets it.
std::vector<std::string> TakeCommandLine(std::vector<std::string>& arguments) {
  const auto wraps = [&](const Command& command) { return command.takes_command_line && command.name == arguments[0]; };
  const auto dashes = std::find(arguments.begin(), arguments.end(), "--");
  if (dashes == arguments.end() || std::none_of(Commands().begin(), Commands().end(), wraps)) return {};
  std::vector<std::string> trailing(dashes + 1, arguments.end());
  arguments.erase(dashes, arguments.end());
  return trailing;
}

int Dispatch(std::vector<std::string> arguments) {
  CLI::App app("Stepscope finds why an LLM inference server is slow, and what to change.", "stepscope");
  app.set_version_flag("--version", "stepscope " + std::string(Version()));
  app.require_subcommand(0, 1);
  std::map<const CLI::App*, Runner> runners;
  for (const Command& command : Commands()) {
    CLI::App* subcommand = app.add_subcommand(command.name, command.summary);
    if (!command.examples.empty()) subcommand->footer("Examples:\n" + command.examples);
    runners[subcommand] = command.define(*subcommand);
  }

  const std::vector<std::string> trailing = TakeCommandLine(arguments);
  std::reverse(arguments.begin(), arguments.end());  // As CLI11 takes them.
  try {
    app.parse(arguments);
  } catch (const CLI::Success& request) {
    return app.exit(request);
  } catch (const CLI::ParseError& error) {
    throw InputError(std::string(error.what()) + ". See --help.");
  }
  if (app.get_subcommands().empty()) {
    std::cerr << app.help();
    return static_cast<int>(ExitStatus::kBadInput);
  }
  return runners.at(app.get_subcommands().front())(trailing);
}

}  // namespace
}  // namespace stepscope::cli

int main(int argc, char** argv) {
  using namespace stepscope;
  try {
    return cli::Dispatch({argv + 1, argv + argc});
  } catch (const Error& error) {
    PrintError(error.what());
    return static_cast<int>(error.status());
  } catch (const std::bad_alloc&) {
    PrintError("out of memory. Give it fewer files at a time, or more memory.");
  } catch (const std::exception& error) {
    PrintError(error.what());
  }
  return static_cast<int>(ExitStatus::kEnvironment);
}
