#include "serving/server/flags.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdint>
#include <iterator>

#include "base/core/numbers.h"
#include "base/core/text.h"
#include "knowledge/engines/tuning_traits.h"

namespace stepscope::server {
namespace {

// The JSON library copies and prints by recursion.
constexpr std::size_t kMaxFieldDepth = 32;

// Returns the same name for every spelling of a flag. To vLLM, "--disable-a" is "--no-enable-a", and two negations
// cancel.
std::string ComparableName(const std::string& flag) {
  std::string name = FlagName(flag);
  if (name.starts_with("--no-disable-")) return name.replace(0, std::size("--no-disable"), "--enable-");
  return name.starts_with("--disable-") ? name.replace(0, std::size("--disable"), "--no-enable-") : name;
}

Json JsonOfDottedValue(const std::string& text) {
  if (Json json = ParseJson(text); !json.is_null() || text == "null") return json;
  const std::optional<double> number = FlagNumber(text);
  return number && std::abs(*number) < 1e18 && *number == std::floor(*number) ? Json(static_cast<std::int64_t>(*number))
                                                                              : Json(text);
}

// vLLM collects the dotted flags of each spelling, such as -cc and --compilation-config, and appends each set to the
// command as JSON. The set that began last therefore overrides every other value.
std::optional<Json> ObjectOfDotted(const std::vector<FlagUse>& uses, const Words& names) {
  Json sets = Json::object();
  for (const FlagUse& use : uses) {
    if (!use.field.empty() && use.IsOneOf(names)) SetField(sets[FlagName(use.name)], use);
  }
  return sets.empty() ? std::nullopt : std::optional<Json>(sets.back());
}

std::optional<std::string> FindFlagValue(const std::vector<FlagUse>& uses, const Words& names) {
  if (const std::optional<Json> object = ObjectOfDotted(uses, names)) return DumpJson(*object, -1);
  for (std::size_t i = uses.size(); i-- > 0;) {
    const FlagUse& use = uses[i];
    if (use.IsOneOf(names)) return use.value();
    if (std::ranges::count(names, ComparableName(OppositeOf(use.name)), ComparableName) > 0) break;
  }
  return std::nullopt;
}

std::optional<std::string> FieldOfValue(const std::string& text, std::string_view field) {
  const Json object = ParseJson(text);
  const Json* node = &object;
  for (const std::string_view part : Split(field, '.')) {
    const auto child = node->find(std::string(part));
    if (child == node->end()) return std::nullopt;
    node = &*child;
  }
  return node->is_string() ? node->get<std::string>() : DumpJson(*node, -1);
}

}  // namespace

bool LooksLikeFlag(const std::string& word) {
  return word.size() > 1 && word[0] == '-' && std::isdigit(static_cast<unsigned char>(word[1])) == 0;
}

std::string FlagName(const std::string& word) { return Replaced(word.substr(0, word.find('=')), "_", "-"); }

std::string OppositeOf(const std::string& flag) {
  const std::string name = FlagName(flag);
  return name.starts_with("--no-") ? "-" + name.substr(4) : "--no" + name.substr(std::min<std::size_t>(1, name.size()));
}

Words NamesOfFlag(const std::string& flag, const engines::Engine& engine) {
  const std::string typed = flag.substr(0, flag.find('='));
  const std::size_t dot = std::min(typed.find('.'), typed.size());
  for (const auto& [name, tunable] : engine.tuning.flags) {
    Words names = tunable.aliases;
    names.insert(names.begin(), name);
    if (std::ranges::count(names, FlagName(typed), FlagName) > 0) return names;
    if (std::ranges::count(names, FlagName(typed.substr(0, dot)), FlagName) == 0) continue;
    for (std::string& each : names) each += typed.substr(dot);
    return names;
  }
  return {typed};
}

std::string_view TrimNumberPrefix(std::string_view setting) {
  return setting.substr(std::min(setting.find_first_not_of(" \t+"), setting.size()));
}

std::optional<double> FlagNumber(std::string_view setting) {
  std::string_view rest = TrimNumberPrefix(setting);
  const std::optional<double> number = ConsumeNumber<double>(rest);
  if (!number || !std::isfinite(*number)) return std::nullopt;
  if (rest.empty()) return number;
  const std::size_t suffix = rest.size() == 1 ? std::string_view("kmgtKMGT").find(rest) : std::string_view::npos;
  if (suffix == std::string_view::npos) return std::nullopt;
  return std::floor(*number * std::pow(suffix < 4 ? 1000 : 1024, suffix % 4 + 1));
}

bool FlagUse::IsOneOf(const Words& names) const {
  return std::ranges::count(names, ComparableName(name), ComparableName) > 0;
}

std::vector<FlagUse> FlagsIn(const Words& words, std::size_t first) {
  std::vector<FlagUse> uses;
  for (std::size_t i = first; i < words.size(); ++i) {
    const std::string& word = words[i];
    if (!LooksLikeFlag(word)) {
      if (!uses.empty()) uses.back().values.push_back(word);
      continue;
    }
    const std::size_t equals = word.find('=');
    const std::string flag = word.substr(0, equals);
    const std::size_t dot = flag.find('.');
    uses.push_back({.name = flag.substr(0, dot),
                    .field = dot == std::string::npos ? "" : flag.substr(dot + 1),
                    .values = equals == std::string::npos ? Words() : Words{word.substr(equals + 1)},
                    .at = i,
                    .joined = equals != std::string::npos});
  }
  return uses;
}

void SetField(Json& object, const FlagUse& dotted) {
  std::string_view field = dotted.field;
  const bool appends = field.ends_with('+');
  if (appends) field.remove_suffix(1);
  const std::vector<std::string_view> parts = Split(field, '.');
  if (parts.size() > kMaxFieldDepth) return;
  Json* node = &object;
  for (const std::string_view part : parts) {
    if (!node->is_object()) *node = Json::object();
    node = &(*node)[std::string(part)];
  }
  const std::string text = dotted.value();
  if (appends) {
    if (!node->is_array()) *node = Json::array();
    for (const std::string_view item : Split(text, ',')) node->push_back(item);
  } else if (const Json value = JsonOfDottedValue(text); value.is_object() && node->is_object()) {
    node->update(value, /*merge_objects=*/true);
  } else {
    *node = value;
  }
}

std::optional<std::string> ValueOfFlag(const std::vector<FlagUse>& uses, const Words& names) {
  Words whole, holders;
  std::string field;
  for (const std::string& name : names) {
    const std::size_t dot = name.find('.');
    (dot == std::string::npos ? whole : holders).push_back(name.substr(0, dot));
    if (dot != std::string::npos) field = name.substr(dot + 1);
  }
  if (std::optional<std::string> value = FindFlagValue(uses, whole)) return value;
  if (field.ends_with('+')) field.pop_back();
  return FieldOfValue(FindFlagValue(uses, holders).value_or(""), field);
}

}  // namespace stepscope::server
