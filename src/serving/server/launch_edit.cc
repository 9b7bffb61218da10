#include "serving/server/launch_edit.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstddef>
#include <utility>

#include "base/core/error.h"
#include "base/core/text.h"
#include "base/secrets/redactor.h"
#include "knowledge/engines/server_traits.h"
#include "knowledge/engines/setup_traits.h"
#include "knowledge/engines/tuning_traits.h"
#include "serving/server/launch_command.h"

namespace stepscope::server {
namespace {

class CommandEditor {
 public:
  CommandEditor(Words words, const engines::Engine& engine, const Words& preset)
      : words_(std::move(words)), engine_(engine), preset_(preset) {}

  const Words& words() const { return words_; }

  void Remove(const std::string& flag) {
    const Words names = NamesOfFlag(flag, engine_);
    const auto listed = engine_.flags.flags.find(flag);
    const bool takes_value =
        engine_.tuning.TakesValue(flag) || (listed != engine_.flags.flags.end() && !listed->second.value.empty());
    Erase(names, takes_value ? 1 : 0);
    if (!ValueOfFlag(AllFlags(), names)) return;
    const engines::FlagSyntax& syntax = engine_.server.syntax;
    if (!takes_value && syntax.negated_switches && std::ranges::count(syntax.plain_switches, flag) == 0) {
      words_.push_back(OppositeOf(flag));
    } else if (ValueOfFlag(FlagsIn(preset_), names)) {
      throw InputError(
          fmt::format("the launch script itself sets {}. Remove the flag from the script to try this.", flag));
    } else {
      ExpandConfig(flag);
      Erase(names, takes_value ? 1 : 0);
    }
  }

  // `typed` is the flag and its values.
  void Set(Words typed) {
    const FlagUse use = FlagsIn(typed).front();
    const Words names = NamesOfFlag(use.name, engine_);
    if (engine_.server.syntax.dotted_flags && MergeJson(use, names)) return;
    // Most parsers accept only dashes or only underscores, and the command's own spelling is known to work.
    for (const FlagUse& own : OwnFlags()) {
      if (!engine_.server.syntax.dotted_flags && FlagName(own.flag()) == FlagName(use.flag()))
        typed.front().replace(0, use.flag().size(), own.flag());
    }
    if (use.values.empty() && engine_.server.syntax.negated_switches) Erase({OppositeOf(use.flag())}, 0);
    const std::size_t values = use.values.size() > 1 ? words_.size() : use.values.size();
    Insert(Erase(NamesOfFlag(use.flag(), engine_), values), typed);
  }

  void SetVariable(const std::string& name, const std::string& value) {
    const std::string word = name + '=' + value;
    const std::optional<ContainerRun> container = ContainerRun::Parse(words_);
    for (std::size_t i = words_.size(); i-- > (container ? container->image() : 0);) {
      if (!words_[i].starts_with(name + '=')) continue;
      words_[i] = word;
      return;
    }
    if (container) return PassVariable(*container, name, word);
    if (CountAssignments(words_) > 0) return Insert(0, {word});
    const bool has_env = words_.size() > 1 && words_[0] == "env" && !LooksLikeFlag(words_[1]);
    has_env ? Insert(1, {word}) : Insert(0, {"env", word});
  }

 private:
  Words::iterator At(std::size_t index) { return words_.begin() + static_cast<std::ptrdiff_t>(index); }
  void Insert(std::size_t index, const Words& more) { words_.insert(At(index), more.begin(), more.end()); }
  std::vector<FlagUse> OwnFlags() const { return FlagsIn(words_, LaunchCommand(words_, &engine_).first()); }

  // Returns the flags that come from the config file or the launch script.
  std::vector<FlagUse> InheritedFlags() const {
    Words inherited = LaunchCommand(words_, &engine_).config_flags();
    inherited.insert(inherited.end(), preset_.begin(), preset_.end());
    return FlagsIn(inherited);
  }

  std::vector<FlagUse> AllFlags() const {
    std::vector<FlagUse> flags = InheritedFlags();
    for (FlagUse& use : OwnFlags()) flags.push_back(std::move(use));
    return flags;
  }

  // Erases each use of the flag and at most `values` of its values, because the model's name may follow. A list of
  // numbers is erased whole. Returns the position of the first use, or the end.
  std::size_t Erase(const Words& names, std::size_t values) {
    std::size_t place = words_.size();
    const std::vector<FlagUse> uses = OwnFlags();
    for (std::size_t i = uses.size(); i-- > 0;) {
      const FlagUse& use = uses[i];
      if (std::ranges::count(names, FlagName(use.flag()), FlagName) == 0 && !use.IsOneOf(names)) continue;
      place = use.at;
      std::size_t count = use.joined ? 0 : std::min(values, use.values.size());
      while (count > 0 && count < use.values.size() && FlagNumber(use.value()) && FlagNumber(use.values[count]))
        ++count;
      words_.erase(At(place), At(place + 1 + count));
    }
    return place;
  }

  // Replaces --config with the flags in its file, as the engine itself would.
  void ExpandConfig(const std::string& for_flag) {
    const Words flags = LaunchCommand(words_, &engine_).config_flags();
    if (!engine_.server.syntax.expands_config || secrets::Redactor().CommandLine(flags) != flags) {
      throw InputError(fmt::format(
          "{} is set in a config file whose options cannot be moved to the command line, for example because it holds "
          "an API key. Remove the flag from that file to try this.",
          for_flag));
    }
    const std::size_t place = OwnFlags().front().at;
    Erase({"--config"}, 1);
    Insert(place, flags);
  }

  // Returns false if there is nothing to merge.
  bool MergeJson(const FlagUse& use, const Words& names) {
    const auto is_dotted = [&](const FlagUse& other) { return !other.field.empty() && other.IsOneOf(names); };
    const std::vector<FlagUse> flags = AllFlags(), inherited = InheritedFlags();
    const std::optional<std::string> present = ValueOfFlag(flags, names);
    if (!present || (use.field.empty() && std::ranges::none_of(flags, is_dotted))) return false;
    // A dotted flag in a file or script would override any JSON that we add, but dotted flags of the same spelling add
    // up.
    if (const auto fixed = std::ranges::find_if(inherited, is_dotted); fixed != inherited.end()) {
      if (use.field.empty())
        throw InputError(fmt::format("{} would be ignored because of {}. Give its fields as dotted flags too.",
                                     use.name, fixed->flag()));
      Insert(Erase(NamesOfFlag(use.flag(), engine_), 1), {fixed->name + '.' + use.field, use.value()});
      return true;
    }
    Json object = ParseJson(*present);
    const Json added = use.field.empty() ? ParseJson(use.value()) : Json::object();
    if (!object.is_object() || !added.is_object() || Contains(*present, secrets::kRedacted))
      throw InputError(fmt::format("{} cannot be merged with the value that {} has. Give that as one JSON object.",
                                   use.flag(), names.front()));
    use.field.empty() ? object.update(added, /*merge_objects=*/true) : SetField(object, use);
    Insert(Erase(names, 1), {names.front(), DumpJson(object, -1)});
    return true;
  }

  void PassVariable(const ContainerRun& container, const std::string& name, const std::string& word) {
    bool is_set = false;
    for (const ContainerRun::Option& option : container.Options({"-e", "--env"})) {
      if (option.value.substr(0, option.value.find('=')) != name) continue;
      std::string& holder = words_[option.value_at];
      holder.replace(holder.size() - option.value.size(), option.value.size(), word);
      is_set = true;
    }
    if (!is_set) Insert(container.run() + 1, {"-e", word});
  }

  Words words_;
  const engines::Engine& engine_;
  const Words& preset_;
};

}  // namespace

Words ApplyChange(Words words, const engines::Engine& engine, const engines::Change& change, const Words& preset) {
  CommandEditor editor(std::move(words), engine, preset);
  for (const std::string& flag : change.remove) editor.Remove(flag);
  for (auto flag = std::ranges::find_if(change.flags, LooksLikeFlag); flag != change.flags.end();) {
    const auto end = std::find_if(flag + 1, change.flags.end(), LooksLikeFlag);
    editor.Set({flag, end});
    flag = end;
  }
  for (const auto& [name, value] : change.env) editor.SetVariable(name, value);
  return editor.words();
}

}  // namespace stepscope::server
