#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <memory>

#include "app/cli/command.h"
#include "app/cli/output.h"
#include "app/cli/syntax.h"
#include "base/core/text.h"

namespace stepscope::cli {
namespace {

bool TakesFile(const FlagSyntax& flag) {
  return flag.choices.empty() && (flag.names.empty() || Contains(flag.value, "FILE") || Contains(flag.value, "PATH") ||
                                  Contains(flag.value, "DIR") || flag.value == "TEXT");
}

std::string EscapeCharacters(std::string_view text, std::string_view special) {
  std::string out;
  for (const char c : text) {
    if (special.find(c) != special.npos) out += '\\';
    out += c == '\n' ? ' ' : c;
  }
  return out;
}

std::string AllFlagNames(const Syntax& command) { return Join(command.FlagNames(), " "); }

// The script does not use the bash-completion package, which containers lack. When it offers no words, -o default makes
// bash complete file names.
std::string BashCompletion(const Syntax& program) {
  std::string commands, cases;
  for (const Syntax& command : program.commands) {
    commands += command.name + " ";
    cases += fmt::format("      {})\n        flags={}\n        case $previous in\n", command.name,
                         ShellQuote(AllFlagNames(command)));
    for (const FlagSyntax& flag : command.flags) {
      if (flag.value.empty()) continue;
      cases += fmt::format("          {}) {} ;;\n", Join(flag.names, "|"),
                           TakesFile(flag) ? "return" : "closed=1 words=" + ShellQuote(Join(flag.choices, " ")));
    }
    for (const FlagSyntax& positional : command.positionals) {
      if (!TakesFile(positional))
        cases += "          *) closed=1 words=" + ShellQuote(Join(positional.choices, " ")) + " ;;\n";
    }
    cases += "        esac ;;\n";
  }
  return fmt::format(R"(# Completion of stepscope for bash.
_stepscope() {{
  local current=${{COMP_WORDS[COMP_CWORD]}} previous=${{COMP_WORDS[COMP_CWORD - 1]}} flags= words= closed= i
  COMPREPLY=()
  for ((i = 2; i < COMP_CWORD; i++)); do
    [[ ${{COMP_WORDS[i]}} == -- ]] || continue
    ((i + 1 == COMP_CWORD)) && mapfile -t COMPREPLY < <(compgen -c -- "$current")
    return
  done
  # Bash splits --flag=value into three words.
  if [[ $current == = ]]; then
    current=
  elif [[ $previous == = ]]; then
    previous=${{COMP_WORDS[COMP_CWORD - 2]}}
  fi
  if ((COMP_CWORD == 1)); then
    flags={} closed=1 words={}
  else
    case ${{COMP_WORDS[1]}} in
{}    esac
  fi
  [[ $current == -* ]] && closed=1 words=$flags
  [[ $closed ]] || return
  compopt +o default 2>/dev/null
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$current")
}}
complete -o default -F _stepscope stepscope
)",
                     ShellQuote(AllFlagNames(program)), ShellQuote(Trim(commands)), cases);
}

std::string ZshValue(const FlagSyntax& flag) {
  const std::string action =
      TakesFile(flag) ? "_files" : (flag.choices.empty() ? " " : "(" + Join(flag.choices, " ") + ")");
  return ":" + EscapeCharacters(flag.value, ":\\") + ":" + action;
}

std::string ZshArguments(const Syntax& command) {
  std::string text = "_arguments";
  const auto add = [&](const std::string& specification) { text += " \\\n        " + ShellQuote(specification); };
  for (const FlagSyntax& flag : command.flags) {
    for (const std::string& name : flag.names) {
      const bool valued = !flag.value.empty();
      add(fmt::format("*{}{}[{}]{}", name, !valued ? "" : (name.starts_with("--") ? "=" : "+"),
                      EscapeCharacters(flag.help, "[]:\\"), valued ? ZshValue(flag) : ""));
    }
  }
  for (const FlagSyntax& positional : command.positionals) add((positional.repeats ? "*" : "") + ZshValue(positional));
  return text;
}

std::string ZshCompletion(const Syntax& program) {
  std::string commands, cases;
  for (const Syntax& command : program.commands) {
    commands += "    " + ShellQuote(command.name + ":" + command.summary) + "\n";
    cases += fmt::format("    {})\n      {} ;;\n", command.name, ZshArguments(command));
  }
  return fmt::format(R"(#compdef stepscope
_stepscope() {{
  local -a commands=(
{}  )
  if ((CURRENT == 2)); then
    if [[ $PREFIX == -* ]]; then compadd -- {}; else _describe command commands; fi
    return
  fi
  local dashes=${{words[(i)--]}}
  if ((dashes < CURRENT)); then
    shift $dashes words
    ((CURRENT -= dashes))
    _normal
    return
  fi
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
}}
if [[ $funcstack[1] == _stepscope ]]; then _stepscope "$@"; else compdef _stepscope stepscope; fi
)",
                     commands, AllFlagNames(program), cases);
}

std::string FishWord(std::string_view text) { return "'" + EscapeCharacters(text, "'\\") + "'"; }

std::string FishFlags(const Syntax& command, const std::string& condition) {
  std::string text;
  const auto add = [&](const FlagSyntax& flag) {
    text += "complete -c stepscope -n " + FishWord(condition);
    for (const std::string& name : flag.names)
      text += name.starts_with("--") ? " -l " + name.substr(2) : " -s " + name.substr(1);
    if (!flag.value.empty()) text += std::string(flag.names.empty() ? "" : " -r") + (TakesFile(flag) ? " -F" : " -f");
    if (!flag.choices.empty()) text += " -a " + FishWord(Join(flag.choices, " "));
    text += flag.names.empty() ? "\n" : " -d " + FishWord(flag.help) + "\n";
  };
  for (const FlagSyntax& flag : command.flags) add(flag);
  for (const FlagSyntax& positional : command.positionals) add(positional);
  return text;
}

std::string FishCompletion(const Syntax& program) {
  std::string text = R"(# Completion of stepscope for fish.
function __stepscope_in
    set -l words (commandline -opc)
    test "$words[2]" = "$argv[1]"; and not contains -- -- $words
end
)";
  text += FishFlags(program, "__stepscope_in");
  for (const Syntax& command : program.commands) {
    text += fmt::format("complete -c stepscope -n __stepscope_in -f -a {} -d {}\n", command.name,
                        FishWord(command.summary));
    text += FishFlags(command, "__stepscope_in " + command.name);
  }
  return text;
}

Runner DefineCompletion(CLI::App& app) {
  const auto shell = std::make_shared<std::string>();
  app.add_option("SHELL", *shell)->required()->check(CLI::IsMember({"bash", "zsh", "fish"}));
  return [shell, &app](const std::vector<std::string>&) {
    const auto write_script = *shell == "zsh" ? ZshCompletion : (*shell == "fish" ? FishCompletion : BashCompletion);
    WriteToStandardOutput(write_script(SyntaxOf(*app.get_parent())));
    return 0;
  };
}

const bool kCompletionRegistered = Register({
    .order = 110,
    .name = "completion",
    .summary = "Print a script that completes commands and flags in your shell.",
    .examples = "  source <(stepscope completion bash)\n"
                "  stepscope completion fish | source",
    .define = DefineCompletion,
});

}  // namespace
}  // namespace stepscope::cli
