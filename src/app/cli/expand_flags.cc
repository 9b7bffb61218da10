#include <fmt/core.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <map>
#include <utility>

#include "app/cli/client_flags.h"
#include "base/core/error.h"
#include "base/core/json.h"
#include "base/core/text.h"

namespace stepscope::cli {
namespace {

constexpr std::size_t kMaxCandidatesShown = 12, kMaxDottedKeys = 16;

class FlagNames {
 public:
  FlagNames(const CLI::App& command, const std::string& client) : client_(KnownClientFlags().clients.at(client)) {
    for (const CLI::Option* option : command.get_options()) {
      if (option == command.get_help_all_ptr()) continue;  // Otherwise --hel would be ambiguous.
      for (const std::string& name : option->get_lnames()) flags_["--" + name] = option;
    }
  }

  // Returns an empty string if no flag has this spelling. A prefix that is ambiguous among our flags still counts if it
  // is unique among the client's.
  std::string FullName(const std::string& typed) const {
    const std::string word = Replaced(typed, "_", "-");
    for (const std::string& spelling : {typed, word}) {
      if (flags_.contains(spelling)) return spelling;
    }
    // A client's flag that this command lacks, such as --profile, is not short for another.
    if (std::ranges::count(client_, word) > 0) return "";
    std::vector<std::string> all, in_client;
    for (auto flag = flags_.lower_bound(word); flag != flags_.end() && flag->first.starts_with(word); ++flag) {
      all.push_back(flag->first);
      if (std::ranges::count(client_, flag->first) > 0) in_client.push_back(flag->first);
    }
    if (all.empty()) return "";
    for (const std::vector<std::string>* names : {&all, &in_client}) {
      if (AreOneFlag(*names)) return names->front();
    }
    if (all.size() > kMaxCandidatesShown) {
      all.resize(kMaxCandidatesShown);
      all.emplace_back("and others");
    }
    throw InputError(fmt::format("{} is ambiguous. It could be {}. Write more of the name.", typed, Join(all, ", ")));
  }

  bool TakesValue(const std::string& name) const { return flags_.at(name)->get_items_expected_min() > 0; }

 private:
  // CLI11 treats a switch and its negation as one option, but they have different meanings here.
  bool AreOneFlag(const std::vector<std::string>& names) const {
    const auto meaning = [&](const std::string& name) {
      return std::pair(flags_.at(name), flags_.at(name)->check_fname(name.substr(2)));
    };
    return !names.empty() &&
           std::ranges::all_of(names, [&](const std::string& name) { return meaning(name) == meaning(names.front()); });
  }

  const std::vector<std::string>& client_;
  std::map<std::string, const CLI::Option*> flags_;
};

// Sets a nested key such as "a.b". A value that does not parse as JSON is stored as a string.
void SetDottedKey(std::string_view keys, const std::string& value, Json& object) {
  const std::vector<std::string_view> path = Split(keys, '.');
  if (path.size() > kMaxDottedKeys) throw InputError("a dotted flag has too many keys. Give its value as JSON.");
  Json* target = &object;
  for (const std::string_view key : path) {
    if (!target->is_object()) *target = Json::object();
    target = &(*target)[std::string(key)];
  }
  *target = ParseJson(value);
  if (target->is_null() && value != "null") *target = value;
}

}  // namespace

void ExpandFlagNames(const CLI::App& command, std::vector<std::string>& arguments) {
  if (command.get_option_no_throw("--as-vllm") == nullptr) return;
  const auto end = std::ranges::find(arguments, "--");
  const bool as_vllm = std::any_of(arguments.begin(), end, [](const std::string& word) {
    return word.starts_with("--as") && std::string_view("--as-vllm").starts_with(Replaced(word, "_", "-"));
  });
  const FlagNames names(command, as_vllm ? "vllm" : "sglang");
  std::vector<std::string> words;
  std::map<std::string, Json> objects;
  for (auto word = arguments.begin(); word != end; ++word) {
    const std::size_t equals = std::min(word->find('='), word->size()), dot = std::min(word->find('.'), equals);
    const std::string name = word->starts_with("--") && dot > 2 ? names.FullName(word->substr(0, dot)) : "";
    const bool has_next = equals == word->size() && word + 1 != end;
    if (name.empty() || (dot < equals && std::ranges::count(KnownClientFlags().dotted, name) == 0)) {
      words.push_back(*word);
    } else if (dot < equals) {
      if (equals == word->size() && !has_next) throw InputError(fmt::format("{} needs a value.", *word));
      const std::string keys = word->substr(dot + 1, equals - dot - 1);
      SetDottedKey(keys, has_next ? *++word : word->substr(equals + 1), objects[name]);
    } else {
      words.push_back(name + word->substr(equals));
      if (has_next && names.TakesValue(name)) words.push_back(*++word);
    }
  }
  for (const auto& [name, object] : objects) words.insert(words.end(), {name, DumpJson(object, -1)});
  words.insert(words.end(), end, arguments.end());
  arguments = std::move(words);
}

}  // namespace stepscope::cli
