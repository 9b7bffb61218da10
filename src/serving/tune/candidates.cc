#include "serving/tune/candidates.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/core/error.h"
#include "base/core/pattern.h"
#include "base/core/text.h"
#include "knowledge/engines/server_traits.h"
#include "knowledge/engines/setup_traits.h"
#include "knowledge/engines/tuning_traits.h"
#include "serving/server/flags.h"

namespace stepscope::tune {
namespace {

bool IsVariableName(const std::string& name) {
  static const Pattern kName("^[A-Z_][A-Z0-9_]+$");
  return kName.FoundIn(name);
}

// Returns a known flag with the dashes or underscores that the engine expects, and any other flag unchanged.
std::string SpellForEngine(const std::string& flag, const engines::Engine& engine) {
  server::Words known = server::NamesOfFlag(flag, engine);
  for (const auto& [name, listed] : engine.flags.flags) known.insert(known.begin(), name);
  const auto same = std::ranges::find(known, server::FlagName(flag), server::FlagName);
  return same == known.end() || Contains(flag, ".") ? flag : *same;
}

// For a switch, "true" and "false" add and remove the flag, because the engine would refuse them as values.
engines::Change ChangeOfValue(const std::string& flag, const std::string& value, const engines::Engine& engine) {
  static const Pattern kSwitchName("^--(enable|disable)[-_]");
  const engines::FlagSyntax& syntax = engine.server.syntax;
  const bool is_on = Lower(value) == "true";
  const bool may_be_switch = !engine.id.empty() && !Contains(flag, ".") &&
                             !engine.tuning.TakesValue(server::NamesOfFlag(flag, engine).front());
  const bool is_switch =
      may_be_switch && (syntax.negated_switches || engine.flags.flags.contains(flag) || kSwitchName.FoundIn(flag));
  if (!is_switch || (!is_on && Lower(value) != "false")) return {.flags = {flag, value}};
  if (is_on) return {.flags = {flag}};
  if (syntax.negated_switches && std::ranges::count(syntax.plain_switches, flag) == 0)
    return {.flags = {server::OppositeOf(flag)}};
  return {.remove = {flag}};
}

std::string FlagOfName(const std::string& name, const engines::Engine& engine) {
  if (name.starts_with('-')) return SpellForEngine(name, engine);
  const bool is_short =
      name.size() == 1 || server::NamesOfFlag('-' + name, engine).size() > 1 || engine.flags.flags.contains('-' + name);
  return SpellForEngine((is_short ? "-" : "--") + name, engine);
}

void ParseVary(const std::string& text, const engines::Engine& engine, std::vector<Candidate>& candidates) {
  const std::size_t equals = text.find('=');
  const std::string name(Trim(text.substr(0, equals)));
  const std::string values = equals == text.npos ? "" : text.substr(equals + 1);
  const std::vector<std::string_view> list = Split(values, ',');
  if (Trim(Replaced(name, "-", "")).empty() || Contains(name, " ") || values.empty() || Contains(values, "{") ||
      std::ranges::any_of(list, [](std::string_view value) { return Trim(value).empty(); })) {
    throw InputError(fmt::format(
        "--vary {} is not a flag's name with values, such as --vary max-num-seqs=64,256. For a switch, or a value with "
        "a comma, use --try.",
        name));
  }
  for (const std::string_view each : list) {
    const std::string value(Trim(each));
    candidates.push_back({IsVariableName(name) ? engines::Change{.env = {{name, value}}}
                                               : ChangeOfValue(FlagOfName(name, engine), value, engine)});
  }
}

engines::Change ParseTry(const std::string& text, const engines::Engine& engine) {
  engines::Change change;
  for (const std::string& word : server::ShellWords(text)) {
    const std::string name = word.substr(0, word.find('='));
    const bool is_value = !change.flags.empty() && !IsVariableName(name);
    if (server::LooksLikeFlag(word)) {
      change.flags.push_back(SpellForEngine(name, engine) + word.substr(name.size()));
    } else if (is_value) {
      change.flags.push_back(word);
    } else if (name != word && !name.empty()) {
      change.env[name] = word.substr(name.size() + 1);
    } else {
      throw InputError(
          fmt::format("--try takes flags or NAME=value, and {} is neither. Write it like --try '--parallel 4'.", word));
    }
  }
  if (change.empty()) throw InputError("a --try is empty. Write it like --try '--parallel 4'.");
  return change;
}

}  // namespace

std::vector<std::string> WordsOf(const engines::Change& change) {
  std::vector<std::string> words;
  words.reserve(change.env.size() + change.flags.size());
  for (const auto& [name, value] : change.env) words.push_back(fmt::format("{}={}", name, value));
  words.insert(words.end(), change.flags.begin(), change.flags.end());
  return words;
}

std::string Describe(const engines::Change& change) {
  return std::string(
      Trim(server::ShellLine(WordsOf(change)) + (change.remove.empty() ? "" : " without " + Join(change.remove, " "))));
}

std::string SettingNames(const engines::Change& change, const engines::Engine& engine) {
  std::vector<std::string> names = change.remove;
  for (const auto& [name, value] : change.env) names.push_back(name);
  for (const std::string& word : change.flags) {
    if (server::LooksLikeFlag(word)) names.push_back(server::NamesOfFlag(word, engine).front());
  }
  return Join(names, " ");
}

std::vector<Candidate> ParseCandidates(const std::vector<std::string>& vary, const std::vector<std::string>& tries,
                                       const engines::Engine& engine) {
  std::vector<Candidate> candidates;
  for (const std::string& text : vary) ParseVary(text, engine, candidates);
  for (const std::string& text : tries) candidates.push_back({ParseTry(text, engine)});
  return candidates;
}

}  // namespace stepscope::tune
