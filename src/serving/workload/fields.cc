#include "serving/workload/fields.h"

#include <fmt/core.h>
#include <simdjson.h>

#include <cctype>
#include <cmath>
#include <map>
#include <utility>

#include "base/core/error.h"
#include "base/core/numbers.h"
#include "base/core/resources.h"
#include "base/core/text.h"
#include "base/core/toml_reader.h"

namespace stepscope::workload {
namespace {

constexpr double kMaxTokens = 100'000'000;
constexpr std::size_t kMaxRowDepth = 64;
constexpr std::size_t kMaxValueWidth = 40;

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

// simdjson reads long text several times as fast as our JSON library does.
Json ConvertJson(simdjson::dom::element value) {
  using enum simdjson::dom::element_type;
  Json json;
  if (simdjson::dom::object object; value.get(object) == simdjson::SUCCESS) {
    json = Json::object();
    for (const auto [key, member] : object) json[std::string(key)] = ConvertJson(member);
  } else if (simdjson::dom::array array; value.get(array) == simdjson::SUCCESS) {
    json = Json::array();
    for (const simdjson::dom::element item : array) json.push_back(ConvertJson(item));
  }
  if (value.type() == STRING) json = value.get_string().value_unsafe();
  if (value.type() == INT64) json = value.get_int64().value_unsafe();
  if (value.type() == UINT64) json = value.get_uint64().value_unsafe();
  if (value.type() == DOUBLE) json = value.get_double().value_unsafe();
  if (value.type() == BOOL) json = value.get_bool().value_unsafe();
  return json;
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

std::optional<double> UnitInName(std::string_view name) {
  const std::string word = CutLastWord(Trim(name)).second;
  for (const auto& [unit, seconds] : kUnitNames) {
    if (word == unit) return seconds;
  }
  return std::nullopt;
}

FileRow::FileRow(std::string_view json, std::int64_t line, const std::string& path) : line_(line), path_(path) {
  thread_local simdjson::dom::parser parser;
  simdjson::dom::element root;
  const bool ready = parser.max_depth() == kMaxRowDepth || parser.allocate(1, kMaxRowDepth) == simdjson::SUCCESS;
  // simdjson rejects integers of over 64 bits, such as hashes, which the other parser accepts.
  json_ = ready && parser.parse(json.data(), json.size()).get(root) == simdjson::SUCCESS ? ConvertJson(root)
                                                                                         : ParseJson(json);
  if (json_.is_null() && Trim(json) != "null") throw InputError(io::DescribeBadRow(json, line, path));
}

std::optional<double> FileRow::Number(const Json& object, const std::string& key) const {
  const Json& value = Member(object, key.c_str());
  if (key.empty() || IsBlank(value)) return std::nullopt;
  const auto number =
      value.is_string() ? ParseNumber<double>(Trim(TextAt(object, key.c_str()))) : NumberAt(object, key.c_str());
  if (number && std::isfinite(*number)) return number;
  Reject(fmt::format("has {} for \"{}\". Write a number, with a point for decimals",
                     Shorten(DumpJson(value, -1), kMaxValueWidth), key));
}

Json FileRow::List(const Json& object, const std::string& key) const {
  const Json& value = Member(object, key.c_str());
  if (!value.is_string() || IsBlank(value)) return value;
  Json list = ParseJson(value.get_ref<const std::string&>());
  if (!list.is_array()) Reject(fmt::format("has no JSON list for \"{}\". Write that cell with json.dumps", key));
  return list;
}

int FileRow::Length(const Json& object, const std::string& key) const {
  const double length = Number(object, key).value_or(0);
  if (length != std::floor(length) || length > kMaxTokens)
    Reject(fmt::format("has a length of {}. Give a whole number of tokens, up to {}", length, kMaxTokens));
  return static_cast<int>(std::max(length, 0.0));
}

Nanos FileRow::Delay(const Json& object) const {
  return Scaled(kMillisecond, std::clamp(Number(object, "delay").value_or(0), 0.0, 1e9));
}

void FileRow::Reject(std::string_view problem) const {
  throw InputError(fmt::format("line {} of {} {}.", line_, path_, problem));
}

void ReadFileRows(const DatasetOptions& options, const io::RowVisitor& visit) {
  io::ReadRows(options.path, visit, [&](std::string_view name) {
    return LookUpName(name) != nullptr ||
           (!options.replay.input_key.empty() && Lower(name) == Lower(options.replay.input_key));
  });
}

}  // namespace stepscope::workload
