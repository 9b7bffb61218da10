#include "serving/workload/fields.h"

#include <fmt/core.h>
#include <simdjson.h>

#include <cmath>

#include "base/core/error.h"
#include "base/core/numbers.h"
#include "base/core/text.h"
#include "base/io/rows.h"
#include "serving/workload/field_names.h"

namespace stepscope::workload {
namespace {

constexpr double kMaxTokens = 100'000'000;
constexpr std::size_t kMaxRowDepth = 64;
constexpr std::size_t kMaxValueWidth = 40;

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
    return IsFieldName(name) || (!options.replay.input_key.empty() && Lower(name) == Lower(options.replay.input_key));
  });
}

}  // namespace stepscope::workload
