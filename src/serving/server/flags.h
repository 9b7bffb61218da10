// Reads flags as an engine's parser does: "--a=b" means "--a b", "_" in a name means "-", and the last use wins.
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
// Returns "--a-b" for "--a_b" or "--a-b=c".
std::string FlagName(const std::string& word);
// Returns "--no-a" for "--a", and the reverse.
std::string OppositeOf(const std::string& flag);
// Returns the flag's main name in the engine's tuning.toml, then its aliases. An unlisted flag has only its own name.
Words NamesOfFlag(const std::string& flag, const engines::Engine& engine);

// Removes the leading spaces and plus sign that Python accepts before a number.
std::string_view TrimNumberPrefix(std::string_view setting);
// Parses a flag's value as a number. It accepts vLLM's suffixes, so 8k is 8,000 and 8K is 8,192.
std::optional<double> FlagNumber(std::string_view setting);

// One occurrence of a flag in a command.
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

// Stores the value of a dotted flag in the matching field of `object`.
void SetField(Json& object, const FlagUse& dotted);

// Returns the final value of the flag with these names: "" for a switch, and JSON for dotted flags. Returns nothing if
// the flag is absent or its opposite follows it. The name "--a.b" finds the field b in the JSON value of --a.
std::optional<std::string> ValueOfFlag(const std::vector<FlagUse>& uses, const Words& names);

}  // namespace stepscope::server
