#include "diagnosis/results/formats.h"

#include <algorithm>
#include <cstddef>
#include <map>

#include "base/core/numbers.h"
#include "base/core/pattern.h"
#include "base/core/resources.h"
#include "base/core/text.h"
#include "base/core/toml_reader.h"

namespace stepscope::results {

void ReadTable(const TableReader& table, Format& format) {
  table.Read({{"marks", format.marks},
              {"deployment", format.deployment},
              {"server", format.server},
              {"traffic", format.traffic},
              {"dataset", format.dataset},
              {"counts_failures", format.counts_failures},
              {"fields", format.fields}});
}

namespace {

// A larger figure must be corrupt. A time in nanoseconds reaches this after eleven days.
constexpr double kLargestFigure = 1e15;

struct FormatTable {
  Names identifying_keys, lists;
  Pattern partial_files;
  std::map<std::string, Names, std::less<>> statistics;
  std::map<std::string, double, std::less<>> units;
  std::vector<Format> formats;
};

const FormatTable& Formats() {
  static const FormatTable kTable = [] {
    constexpr const char* kPath = "result_formats.toml";
    FormatTable table;
    TableReader::Parse({kPath, ResourceContent(kPath)}, [&](const TableReader& top) {
      top.Read({{"identifying_keys", table.identifying_keys},
                {"lists", table.lists},
                {"partial_files", table.partial_files},
                {"statistics", table.statistics},
                {"units", table.units},
                {"format", table.formats}});
    });
    return table;
  }();
  return kTable;
}

// Returns the value at a dotted path, or null if there is none.
const Json* Follow(const Json& from, std::string_view path) {
  const Json* at = &from;
  for (const std::string_view key : Split(path, '.')) {
    if (at->is_array()) {
      const std::optional<std::size_t> index = key == "-1" ? at->size() - 1 : ParseNumber<std::size_t>(key);
      if (!index || *index >= at->size()) return nullptr;
      at = &(*at)[*index];
    } else {
      const auto found = at->find(std::string(key));
      if (found == at->end()) return nullptr;
      at = &*found;
    }
  }
  return at;
}

const Format& FormatOf(const Json& result) {
  const std::vector<Format>& formats = Formats().formats;
  // Users of the last format's clients may add their own keys, which could match another format's marks.
  if (Member(result, "completed").is_number()) return formats.back();
  return *std::find_if(formats.begin(), formats.end() - 1, [&](const Format& format) {
    return std::ranges::any_of(format.marks, [&](const std::string& mark) { return Follow(result, mark) != nullptr; });
  });
}

const Names& PathsOf(const Format& format, std::string_view field) {
  static const Names kNone;
  const auto found = format.fields.find(field);
  return found == format.fields.end() ? kNone : found->second;
}

// `source` is a path, optionally followed by " in UNIT".
std::optional<double> NumberIn(const Json& result, std::string_view source, std::string_view wanted_unit) {
  constexpr std::string_view kBeforeUnit = " in ";
  const std::string_view path = source.substr(0, source.find(kBeforeUnit));
  const Json* value = Follow(result, path);
  if (value == nullptr) return std::nullopt;
  std::optional<double> number;
  if (value->is_number()) number = value->get<double>();
  if (value->is_string()) number = ParseNumber<double>(value->get_ref<const std::string&>());
  if (!(number >= 0 && number < kLargestFigure)) return std::nullopt;

  std::string unit(path == source ? wanted_unit : source.substr(path.size() + kBeforeUnit.size()));
  if (const std::size_t dot = path.rfind('.'); dot != std::string_view::npos) {
    const std::string stated = TextAt(*Follow(result, path.substr(0, dot)), "unit");
    if (!stated.empty()) unit = stated;
  }
  const auto& units = Formats().units;
  if (wanted_unit.empty()) return units.contains(unit) ? *number * units.at(unit) : *number;
  // A time in an unknown unit cannot be used.
  if (!units.contains(unit)) return std::nullopt;
  return *number * (units.at(unit) / units.find(wanted_unit)->second);
}

std::string SettingText(const Json& value) {
  if (!value.is_number()) return value.is_string() ? value.get<std::string>() : DumpJson(value, -1);
  std::string text;
  AppendNumber(value.get<double>(), text);
  return text;
}

}  // namespace

Fields::Fields(const Json& result) : result_(result), format_(FormatOf(result)) {}

const Json& Fields::Value(std::string_view field) const {
  static const Json kNull;
  for (const std::string& path : PathsOf(format_, field)) {
    if (const Json* value = Follow(result_, path); value != nullptr && !value->is_null()) return *value;
  }
  return kNull;
}

std::optional<double> Fields::Number(std::string_view field, std::string_view statistic) const {
  static const Names kNoStatistic = {""};
  const std::string_view unit = field.ends_with("_ms") ? "ms" : field.ends_with("_s") ? "s" : "";
  for (const std::string& source : PathsOf(format_, field)) {
    for (const std::string& name : statistic.empty() ? kNoStatistic : Formats().statistics.at(std::string(statistic))) {
      if (const std::optional<double> number = NumberIn(result_, Replaced(source, "{}", name), unit)) return number;
    }
  }
  return std::nullopt;
}

std::string Fields::Deployment() const {
  Names parts;
  for (const std::string& path : format_.deployment) {
    const Json* value = Follow(result_, path);
    const std::string text = value == nullptr ? "" : Lower(SettingText(*value));
    // Omitting disabled settings keeps the text short, and keeps it stable when a later version adds such a key.
    const bool is_off = text.empty() || text == "null" || text == "none" || text == "false" || text == "1";
    if (!is_off) parts.push_back(path + ' ' + SettingText(*value));
  }
  return Join(parts, ", ");
}

Settings Fields::SettingsAt(const Names& paths) const {
  Settings settings;
  for (const std::string& path : paths) {
    if (const Json* value = Follow(result_, path)) settings[path] = SettingText(*value);
  }
  return settings;
}

std::vector<const Json*> ResultsOf(const Json& document) {
  for (const std::string& key : Formats().lists) {
    const Json& list = Member(document, key.c_str());
    if (!list.is_array()) continue;
    std::vector<const Json*> results;
    for (const Json& result : list) results.push_back(&result);
    return results;
  }
  return {&document};
}

bool NamesPartOfResult(std::string_view path) { return Formats().partial_files.FoundIn(path); }

bool HasKeyOfResult(std::string_view text) {
  static const Pattern kKey("\"(" + Join(Formats().identifying_keys, "|") + ")\"\\s*:");
  return kKey.FoundIn(text);
}

}  // namespace stepscope::results
