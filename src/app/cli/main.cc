#include <poll.h>
#include <unistd.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <csignal>
#include <cstdio>
#include <map>

#include "app/api/outputs.h"
#include "app/cli/client_flags.h"
#include "app/cli/command.h"
#include "app/cli/output.h"
#include "app/cli/syntax.h"
#include "app/cli/terminal.h"
#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/pattern.h"
#include "base/core/text.h"
#include "base/core/version.h"
#include "serving/accuracy/problems.h"

namespace stepscope::cli {
namespace {

constexpr const char* kProgramFooter = R"(Examples:
  stepscope sample demo && stepscope triage demo   # try it without a GPU
  stepscope triage traces/ -o report.html          # find what to fix first
  stepscope profile --url http://127.0.0.1:30000   # record a running server
  stepscope diff before/ after/                    # see whether a change helped
  stepscope run -- vllm serve MODEL                # monitor a server

stepscope COMMAND --help shows a command's most common flags.
Exit status: 0 for success, 1 if a gate failed, 2 for bad usage or input,
and 3 if the server or the environment failed.)";

// Cuts another program's command line off the arguments, so that CLI11 never interprets it.
std::vector<std::string> SplitOffCommandLine(std::vector<std::string>& arguments) {
  const auto dashes = std::ranges::find(arguments, "--");
  const Command* command = dashes == arguments.end() ? nullptr : FindCommand(arguments.front());
  if (command == nullptr || !command->takes_command_line) return {};
  std::vector<std::string> trailing(dashes + 1, arguments.end());
  arguments.erase(dashes, arguments.end());
  return trailing;
}

bool LooksLikeFlag(const std::string& word) { return word.size() > 1 && word.front() == '-' && word != "--"; }

// An unknown flag is the likely cause of whatever else CLI11 objects to, so it is reported first.
void RefuseUnknownWords(const CLI::App& app, const std::function<void()>& define_all) {
  if (const std::vector<std::string> extras = app.remaining(); !extras.empty()) {
    const Syntax program = SyntaxOf(app);
    throw InputError(LooksLikeFlag(extras.front()) ? UnknownFlagMessage(program, program, extras.front())
                                                   : UnknownCommandMessage(program, extras.front()));
  }
  for (const CLI::App* command : app.get_subcommands()) {
    std::vector<std::string> extras = command->remaining();
    // From its first word on, the rest is another program's command line.
    if (command->get_prefix_command() && !extras.empty()) extras.resize(1);
    const auto flag = std::find_if(extras.begin(), extras.end(), LooksLikeFlag);
    if (flag == extras.end()) continue;
    define_all();  // The message says if the flag belongs to another command.
    throw InputError(UnknownFlagMessage(SyntaxOf(app), SyntaxOf(*command), *flag));
  }
}

// Refuses an output that would overwrite an input. Every other file on the command line counts as an input, so that no
// command can forget to protect one.
void CheckOutputs(const CLI::App& command, std::vector<std::string> inputs) {
  std::ranges::copy(command.remaining(), std::back_inserter(inputs));
  for (const std::string& word : std::vector(inputs)) inputs.push_back(word.substr(word.find('=') + 1));
  inputs.push_back(accuracy::Gsm8kCachePath());
  std::vector<api::Output> outputs;
  for (const CLI::Option* option : command.get_options()) {
    if (option->count() == 0) continue;
    const std::string type = option->get_type_name();
    if (option->check_lname("output") || option->check_lname("output-file") || option->check_lname("state-file")) {
      const std::string flag = option->check_sname("o") ? "-o" : option->get_name();
      outputs.push_back({flag, option->results().back(), command.get_name() == "export"});
    } else if (option->get_positional() || type.starts_with("FILE") || type.starts_with("PATH")) {
      std::ranges::copy(option->results(), std::back_inserter(inputs));
    }
  }
  for (const api::Output& output : outputs) {
    api::RefuseToOverwrite(output, inputs);
    if (!IsWrittenInPlace(output.path)) inputs.push_back(output.path);  // Two outputs may not be one file.
  }
}

// CLI11 reports a bad choice as "--flag: value not in {a,b}".
std::string DescribeParseError(const CLI::ParseError& error) {
  static const Pattern kBadChoice(R"(^(?P<flag>\S+): (?P<value>.*) not in \{(?P<choices>.*)\}$)");
  std::optional<Pattern::Groups> parts = kBadChoice.Match(error.what());
  if (!parts) return error.what();
  return (*parts)["flag"] + " has no value '" + (*parts)["value"] + "'. Choose from " +
         Replaced((*parts)["choices"], ",", ", ");
}

int Dispatch(std::vector<std::string> arguments) {
  CLI::App app("Stepscope finds why an LLM inference server is slow, and what to change.", "stepscope");
  app.set_help_all_flag("--help-all");
  app.set_version_flag("--version", "stepscope " + std::string(Version()));
  app.require_subcommand(0, 1);
  std::map<const CLI::App*, Runner> runners;
  for (const Command& command : Commands())
    app.add_subcommand(command.name, command.summary)->footer("Examples:\n" + command.examples);
  app.footer(kProgramFooter);
  const auto chosen = [&] { return app.get_subcommands().empty() ? &app : app.get_subcommands().front(); };

  if (!arguments.empty() && arguments.front() == "help") {
    arguments.erase(arguments.begin());
    arguments.insert(arguments.begin() + (arguments.empty() ? 0 : 1), "--help");
  }
  // Flags are defined only for the command that needs them. CLI11 compares each new flag with all the others, which is
  // slow for the commands that have hundreds.
  const auto define = [&](const Command& command) {
    CLI::App* subcommand = app.get_subcommand(command.name);
    if (!runners.contains(subcommand)) runners[subcommand] = command.define(*subcommand);
  };
  const auto define_all = [&] { std::ranges::for_each(Commands(), define); };
  const Command* named = FindCommand(arguments.empty() ? "" : arguments.front());
  named == nullptr || named->name == "completion" ? define_all() : define(*named);

  const std::vector<std::string> trailing = SplitOffCommandLine(arguments);
  if (named != nullptr) ExpandFlagNames(*app.get_subcommand(named->name), arguments);
  std::reverse(arguments.begin(), arguments.end());  // CLI11 expects them in reverse order.
  try {
    app.parse(arguments);
  } catch (const CLI::CallForVersion& version) {
    WriteToStandardOutput(std::string(version.what()) + '\n');
    return 0;
  } catch (const CLI::Success& help) {
    if (chosen() == &app) RefuseUnknownWords(app, define_all);
    const bool all = dynamic_cast<const CLI::CallForAllHelp*>(&help) != nullptr;
    WriteToStandardOutput(HelpText(SyntaxOf(*chosen()), all, StyleOf(STDOUT_FILENO).width));
    return 0;
  } catch (const CLI::ParseError& error) {
    RefuseUnknownWords(app, define_all);
    const std::string command = chosen() == &app ? "" : chosen()->get_name() + " ";
    throw InputError(DescribeParseError(error) + ". See stepscope " + command + "--help-all.");
  }
  RefuseUnknownWords(app, define_all);
  if (chosen() == &app) {
    std::fputs(HelpText(SyntaxOf(app), /*all=*/false, StyleOf(STDERR_FILENO).width).c_str(), stderr);
    return static_cast<int>(ExitStatus::kBadInput);
  }
  CheckOutputs(*chosen(), trailing);
  return runners.at(chosen())(trailing);
}

// This happens after `| head`. SIGPIPE is ignored, so the program has to imitate the silent exit that it would cause.
bool OutputPipeIsClosed() {
  pollfd output{.fd = STDOUT_FILENO};
  return std::ferror(stdout) != 0 && poll(&output, 1, 0) == 1 && (output.revents & (POLLERR | POLLHUP)) != 0;
}

}  // namespace
}  // namespace stepscope::cli

int main(int argc, char** argv) {
  using namespace stepscope;
  try {
    return cli::Dispatch({argv + 1, argv + argc});
  } catch (const Error& error) {
    if (cli::OutputPipeIsClosed()) return 128 + SIGPIPE;
    cli::PrintError(error.what());
    return static_cast<int>(error.status());
  } catch (const std::bad_alloc&) {
    cli::PrintError("out of memory. Read fewer files at a time, or make more memory available.");
  } catch (const std::exception& error) {
    cli::PrintError(error.what());
  }
  return static_cast<int>(ExitStatus::kEnvironment);
}
