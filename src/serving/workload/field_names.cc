#include "serving/workload/field_names.h"

#include <cctype>
#include <map>
#include <utility>
#include <vector>

#include "base/core/resources.h"
#include "base/core/text.h"
#include "base/core/toml_reader.h"

namespace stepscope::workload {
namespace {

constexpr std::pair<std::string_view, double> kUnitNames[] = {
    {"s", 1}, {"sec", 1}, {"secs", 1}, {"seconds", 1}, {"ms", 1e-3}, {"millis", 1e-3}, {"us", 1e-6}, {"ns", 1e-9}};

struct KnownName {
  Field field = Field::kPrompt;
  std::size_t rank = 0;
};

std::string LettersOf(std::string_view name) {
  std::string letters = Lower(name);
  std::erase_if(letters, [](unsigned char c) { return c < 0x80 && std::isalnum(c) == 0; });
  return letters;
}

// Returns what precedes a name's last word, and that word.
std::pair<std::string_view, std::string> CutLastWord(std::string_view name) {
  const std::size_t cut = name.find_last_of("_- ([");
  if (cut == name.npos) return {name, ""};
  return {name.substr(0, cut), LettersOf(name.substr(cut))};
}

const KnownName* LookUpName(std::string_view name) {
  static const std::map<std::string, KnownName> names = [] {
    std::map<std::string, KnownName> read;
    TableReader::Parse({"prompt_fields.toml", ResourceContent("prompt_fields.toml")}, [&](const TableReader& table) {
      for (const std::string& key : table.Keys()) {
        for (const std::string& each : table.Texts(key))
          read.emplace(LettersOf(each), KnownName{table.Choice<Field>(key, key), read.size() + 1});
      }
    });
    return read;
  }();
  const bool has_unit = UnitInName(name).has_value();
  const auto found = names.find(LettersOf(has_unit ? CutLastWord(name).first : name));
  return found == names.end() || (has_unit && found->second.field != Field::kTime) ? nullptr : &found->second;
}

}  // namespace

bool IsBlank(const Json& value) {
  return value.is_string() ? Trim(value.get_ref<const std::string&>()).empty() : value.empty();
}

std::string KeyOf(const Json& object, Field field, const std::string& asked) {
  if (!object.is_object()) return "";
  std::string best;
  std::pair<bool, std::size_t> best_order;
  for (const auto& [key, value] : object.items()) {
    if (!asked.empty() && LettersOf(key) == LettersOf(asked)) return key;
    const KnownName* known = LookUpName(key);
    if (known == nullptr || known->field != field) continue;
    const std::pair order(IsBlank(value), known->rank);
    if (!best.empty() && order >= best_order) continue;
    best = key;
    best_order = order;
  }
  return best;
}

const Json& ValueOf(const Json& object, Field field, const std::string& asked) {
  static const Json kNoValue;
  const std::string key = KeyOf(object, field, asked);
  return key.empty() ? kNoValue : Member(object, key.c_str());
}

bool IsFieldName(std::string_view name) { return LookUpName(name) != nullptr; }

std::optional<double> UnitInName(std::string_view name) {
  const std::string word = CutLastWord(Trim(name)).second;
  for (const auto& [unit, seconds] : kUnitNames) {
    if (word == unit) return seconds;
  }
  return std::nullopt;
}

}  // namespace stepscope::workload
