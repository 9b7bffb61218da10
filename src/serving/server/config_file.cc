#include "serving/server/config_file.h"

#include <fmt/core.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <cstdint>
#include <system_error>
#include <utility>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/core/json.h"
#include "base/core/pattern.h"
#include "base/core/text.h"

namespace stepscope::server {
namespace {

// With YAML aliases, a small file can expand to a huge or endless tree.
constexpr int kMaxYamlNodes = 20'000, kMaxYamlDepth = 32;
constexpr std::uintmax_t kMaxConfigBytes = 1 << 20;

// The engines read YAML 1.1, where "yes" and "off" are booleans and a number may have underscores.
Json JsonOfScalar(const YAML::Node& node) {
  static const Pattern kTrue("^(?:true|True|TRUE|yes|Yes|YES|on|On|ON)$");
  static const Pattern kFalse("^(?:false|False|FALSE|no|No|NO|off|Off|OFF)$");
  static const Pattern kNumber(R"(^-?[0-9][0-9_]*(?:\.[0-9_]+(?:[eE][-+][0-9]+)?)?$)");
  const std::string& text = node.Scalar();
  const bool is_quoted = node.Tag() == "!" || node.Tag().ends_with(":str");
  if (is_quoted) return text;
  if (kTrue.FoundIn(text) || kFalse.FoundIn(text)) return kTrue.FoundIn(text);
  const Json number = kNumber.FoundIn(text) ? ParseJson(Replaced(text, "_", "")) : Json();
  return number.is_null() ? Json(text) : number;
}

Json JsonOfYaml(const YAML::Node& node, int depth, int& nodes) {
  if (depth > kMaxYamlDepth || ++nodes > kMaxYamlNodes) throw InputError("it is too large, or refers to itself");
  if (node.IsScalar()) return JsonOfScalar(node);
  Json json = node.IsMap() ? Json::object() : node.IsSequence() ? Json::array() : Json();
  for (const auto& entry : node) {
    if (node.IsSequence()) {
      json.push_back(JsonOfYaml(entry, depth + 1, nodes));
    } else if (Json value = JsonOfYaml(entry.second, depth + 1, nodes); entry.first.Scalar() != "<<") {
      json[entry.first.Scalar()] = std::move(value);
    } else {
      // As in YAML's merge keys, the table's own keys win over those of merged tables.
      for (const Json& table : value.is_array() ? value : Json::array({value})) {
        for (const auto& [key, field] : table.items()) json.emplace(key, Json(field));
      }
    }
  }
  return json;
}

// Formats the value as Python would print it.
std::string WordOfValue(const Json& value) {
  if (value.is_boolean()) return value == true ? "True" : "False";
  return value.is_null() ? "None" : value.is_string() ? value.get<std::string>() : DumpJson(value, -1);
}

bool HasNegatedForm(const std::string& key, const engines::FlagSyntax& syntax) {
  // vLLM looks for the negated form before it turns underscores into dashes.
  return syntax.negated_switches && !key.starts_with("no-") && !Contains(key, "_") && !Contains(key, ".") &&
         std::ranges::count(syntax.plain_switches, "--" + key) == 0;
}

}  // namespace

Words FlagsOfConfig(const std::string& yaml, const engines::FlagSyntax& syntax) {
  Json table;
  try {
    int nodes = 0;
    table = JsonOfYaml(YAML::Load(yaml), 0, nodes);
  } catch (const YAML::Exception& error) {
    // The library's message may quote the file, which may hold a key.
    throw InputError(fmt::format("it is not valid YAML at line {}", error.mark.line + 1));
  }
  if (!table.is_object() && !table.is_null()) throw InputError("it is not a table of keys and values");
  Words words;
  for (const auto& [key, value] : table.items()) {
    if (value == false) {
      if (HasNegatedForm(key, syntax)) words.push_back("--no-" + key);
    } else if (value != Json::array()) {
      words.push_back("--" + key);
      if (value == true) continue;
      for (const Json& item : value.is_array() ? value : Json::array({value})) words.push_back(WordOfValue(item));
    }
  }
  return words;
}

Words ReadConfigFile(const std::filesystem::path& file, const engines::FlagSyntax& syntax) {
  std::error_code error;
  // This also refuses a pipe, which we would empty before the engine could read it.
  const std::uintmax_t size = std::filesystem::file_size(file, error);
  if (error) throw InputError(exists(file, error) ? "it is not a plain file" : "there is no such file on this machine");
  if (size > kMaxConfigBytes) throw InputError("it is too large");
  return FlagsOfConfig(ReadFile(file), syntax);
}

}  // namespace stepscope::server
