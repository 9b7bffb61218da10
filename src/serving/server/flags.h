// An engine's flags, read as its own parser reads them: "--a=b" is "--a b", "_" in a name is "-", and the last use
// wins.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/core/json.h"
#include "knowledge/engines/engine.h"
#include "serving/server/shell_words.h"

namespace stepscope::server {

bool LooksLikeFlag(const std::string& word);
// The flag in "--a_b" or "--a-b=c", as "--a-b".
std::string FlagName(const std::string& word);
// "--no-a" for "--a", and the other way round.
std::string OppositeOf(const std::string& flag);
// The flag's usual name in the engine's tuning.toml, and then its others. Just the flag, where that lacks it.
Words NamesOfFlag(const std::string& flag, const engines::Engine& engine);

// Without the blanks and the plus sign that Python takes before a number.
std::string_view NumberText(std::string_view setting);
// A flag's value as a number, also with vLLM's suffixes: 8k is 8,000 and 8K is 8,192.
std::optional<double> FlagNumber(std::string_view setting);

// One flag among some words.
struct FlagUse {
  std::string name;     // As it was typed, up to any dot: "-cc" in "-cc.pass_config.x=1".
  std::string field;    // What follows that dot: "pass_config.x".
  Words values;         // All words up to the next flag. After a switch, that may be the model.
  std::size_t at = 0;   // Its index among the words.
  bool joined = false;  // Its first value follows an equals sign.

  bool IsOneOf(const Words& names) const;
  std::string value() const { return values.empty() ? "" : values.front(); }
  std::string flag() const { return field.empty() ? name : name + '.' + field; }
};
std::vector<FlagUse> FlagsIn(const Words& words, std::size_t first = 0);

// Makes the setting of a dotted flag in `object`.
void SetField(Json& object, const FlagUse& dotted);

// The value that the flag with these names comes to: "" for a switch, and JSON for one that is given as dotted flags.
// Nothing where it is absent, or its opposite follows. The names "--a.b" find the field b of the JSON value of --a.
std::optional<std::string> ValueOfFlag(const std::vector<FlagUse>& uses, const Words& names);

}  // namespace stepscope::server
