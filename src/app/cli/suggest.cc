#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <map>

#include "app/cli/syntax.h"
#include "base/core/text.h"

namespace stepscope::cli {
namespace {

// Counts the insertions, deletions, replacements and swaps of adjacent characters that turn `a` into `b`.
std::size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<std::vector<std::size_t>> cost(a.size() + 1, std::vector<std::size_t>(b.size() + 1));
  for (std::size_t i = 0; i <= a.size(); ++i) {
    for (std::size_t j = 0; j <= b.size(); ++j) {
      cost[i][j] = i + j;
      if (i == 0 || j == 0) continue;
      cost[i][j] =
          std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1]) {
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
      }
    }
  }
  return cost[a.size()][b.size()];
}

std::string BareName(std::string_view name) {
  std::string bare = Lower(name.substr(std::min(name.find_first_not_of('-'), name.size()), 64));
  std::replace(bare.begin(), bare.end(), '_', '-');
  return bare;
}

// Returns the name with the smallest edit distance among those that are a few typos away from the word, contain it or
// begin it. Returns an empty string if there is none.
std::string NearestName(std::string_view word, const std::vector<std::string>& names) {
  const std::string typed = BareName(word);
  const std::size_t max_typos = typed.size() < 3 ? 0 : std::min<std::size_t>((typed.size() + 2) / 4, 3);
  std::string nearest;
  std::size_t min_distance = SIZE_MAX;
  for (const std::string& name : names) {
    const std::string bare = BareName(name);
    const std::size_t distance = EditDistance(typed, bare);
    const bool overlaps =
        std::min(typed.size(), bare.size()) >= 3 && (Contains(bare, typed) || typed.starts_with(bare));
    if ((distance <= max_typos || overlaps) && distance < min_distance) {
      nearest = name;
      min_distance = distance;
    }
  }
  return nearest;
}

}  // namespace

std::string UnknownCommandMessage(const Syntax& program, const std::string& word) {
  // These are the names that other profilers use for our commands.
  static const std::map<std::string, std::string> kSynonyms = {
      {"analyze", "triage"}, {"analyse", "triage"},  {"report", "triage"},
      {"compare", "diff"},   {"convert", "export"},  {"merge", "export"},
      {"record", "profile"}, {"capture", "profile"}, {"version", "--version"}};
  std::vector<std::string> names;
  names.reserve(program.commands.size());
  for (const Syntax& command : program.commands) names.push_back(command.name);
  const auto synonym = kSynonyms.find(word);
  std::string nearest = synonym != kSynonyms.end() ? synonym->second : NearestName(word, names);
  std::error_code ignored;
  if ((nearest.empty() || word.find_first_of("./") != word.npos) && std::filesystem::exists(word, ignored)) {
    nearest = "triage " + ShellQuote(word);
  }
  if (nearest.empty()) return fmt::format("'{}' is not a command. Use one of {}.", word, Join(names, ", "));
  return fmt::format("'{}' is not a command. Did you mean stepscope {}?", word, nearest);
}

std::string UnknownFlagMessage(const Syntax& program, const Syntax& command, const std::string& word) {
  const std::string flag = word.substr(0, word.find('='));  // The value is not shown, since it may be an API key.
  const std::string start = fmt::format("{} has no flag {}.", command.name, flag);
  if (const std::string nearest = NearestName(flag, command.FlagNames()); !nearest.empty()) {
    return fmt::format("{} Did you mean {}?", start, nearest);
  }
  if (&command == &program) return start + " A command's flags come after its name. See stepscope --help.";
  std::vector<std::string> owners;
  for (const Syntax& other : program.commands) {
    if (std::ranges::count(other.FlagNames(), flag) > 0) owners.push_back(other.name);
  }
  return fmt::format("{}{}{} See stepscope {} --help-all.", start,
                     command.takes_command_line ? " The server's flags come after -- and its command." : "",
                     owners.empty() ? "" : " It belongs to " + Join(owners, ", ") + ".", command.name);
}

}  // namespace stepscope::cli
