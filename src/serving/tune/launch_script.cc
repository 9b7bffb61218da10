#include "serving/tune/launch_script.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <set>
#include <utility>

#include "base/core/text.h"
#include "base/os/kernel_files.h"
#include "base/os/ports.h"
#include "base/os/process_tree.h"

namespace stepscope::tune {
namespace {

bool EndsWithValue(const std::string& word, const std::string& value) {
  return word == value || word.ends_with('=' + value);
}

}  // namespace

LaunchScript::LaunchScript(const os::Command& command, const engines::Engine& engine, int port,
                           const secrets::Redactor& redactor)
    : command_(command), engine_(engine), redactor_(redactor), parsed_(command.words, &engine) {
  FindServers(port);
  if (shows_server()) FindOwnWords();
}

void LaunchScript::FindServers(int port) {
  const std::set<int> ours = os::ProcessTree(getpid()).Refresh();
  const server::Words own_command = os::ReadCommandLine("", getpid());
  const std::set<int> listeners = os::FindListenersAmong(ours, port);
  std::vector<ServerProcess> unknown_engines;
  for (const int pid : ours) {
    const server::Words words = os::ReadCommandLine("", pid);
    if (words == own_command) continue;
    const std::string folder = fmt::format("/proc/{}/", pid), environment = os::ReadText(folder + "environ");
    const std::vector<std::string_view> variables = Split(environment, '\0');
    ServerProcess process{server::LaunchCommand(words, &engine_, folder + "cwd"), {variables.begin(), variables.end()}};
    // A listener that has changed its title, or that multiprocessing started, no longer shows its arguments.
    const auto is_given = [&](const std::string& word) {
      return EndsWithValue(word, std::to_string(port)) || word == command_.words.back();
    };
    if (process.parsed.names_engine()) {
      servers_.insert(process.parsed.Port() == port ? servers_.begin() : servers_.end(), std::move(process));
    } else if (listeners.contains(pid) && std::ranges::any_of(words, is_given)) {
      unknown_engines.push_back(std::move(process));
    }
  }
  if (servers_.empty()) servers_ = std::move(unknown_engines);
}

void LaunchScript::FindOwnWords() {
  const server::LaunchCommand& parsed = servers_.front().parsed;
  own_words_ = parsed.Positionals();
  for (const server::FlagUse& use : parsed.flags()) {
    const auto is_same = [&](const server::FlagUse& other) {
      return other.flag() == use.flag() && (other.values.empty() || other.value() == use.value());
    };
    // The flags in the config file are already among parsed.flags().
    const bool names_file = use.value() == parsed.Setting("config_file");
    if (names_file || std::ranges::any_of(parsed_.flags(), is_same)) continue;
    own_words_.push_back(use.flag());
    own_words_.insert(own_words_.end(), use.values.begin(), use.values.end());
  }
  own_words_ = redactor_.CommandLine(own_words_);
}

bool LaunchScript::ReachedServer(const server::FlagUse& use, const server::Words& words_before) const {
  const server::Words names = server::NamesOfFlag(use.flag(), engine_);
  const std::optional<std::string> wanted = parsed_.Flag(names);
  // The script may have passed the value in an environment variable.
  const auto holds_value = [&](const std::string& variable) {
    const std::string name = variable.substr(0, variable.find('='));
    return variable == name + '=' + use.value() && !command_.environment.contains(name) &&
           std::getenv(name.c_str()) == nullptr;
  };
  bool is_named = false;
  for (const ServerProcess& process : servers_) {
    const std::optional<std::string> got = process.parsed.Flag(names);
    if (got && (use.values.empty() || got == wanted)) return true;
    is_named |= got.has_value();
  }
  if (use.values.empty()) return own_words_ != words_before;
  if (!is_named && std::ranges::any_of(servers_.front().environment, holds_value)) return true;
  const auto has_value = [&](const std::string& word) { return EndsWithValue(word, use.value()); };
  return std::ranges::count_if(own_words_, has_value) > std::ranges::count_if(words_before, has_value);
}

void LaunchScript::RequireFlags(const engines::Change& change, const server::Words& words_before) const {
  for (const server::FlagUse& use : server::FlagsIn(change.flags)) {
    if (ReachedServer(use, words_before)) continue;
    server::Words words = use.values;
    words.insert(words.begin(), use.flag());
    throw FlagsNotPassed(redactor_.Text(
        fmt::format("the launch script does not pass its flags on: {} did not reach the server, so no change can be "
                    "tested. End the server's command in the script with \"$@\", or give that command itself.",
                    server::ShellLine(redactor_.CommandLine(words)))));
  }
}

std::string LaunchScript::FindLostVariable(const engines::Change& change, const server::Words& words_before) const {
  if (own_words_ != words_before) return "";
  for (const auto& variable : change.env) {
    const auto has_it = [&](const ServerProcess& process) {
      if (process.parsed.container()) {
        const auto passes = [&](const server::ContainerRun::Option& option) {
          return option.value == variable.first || option.value == variable.first + '=' + variable.second;
        };
        return std::ranges::any_of(process.parsed.container()->Options({"-e", "--env"}), passes);
      }
      // Another user's process does not show its environment.
      return process.environment.size() <= 1 ||
             std::ranges::count(process.environment, variable.first + '=' + variable.second) > 0;
    };
    if (std::ranges::none_of(servers_, has_it))
      return fmt::format(
          "the launch script overrides {} or does not pass it on, so this value did not reach the server.",
          variable.first);
  }
  return "";
}

}  // namespace stepscope::tune
