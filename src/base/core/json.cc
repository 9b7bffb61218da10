#include "base/core/json.h"

#include "base/core/text.h"

namespace stepscope {

Json ToJson(const Warnings& warnings) {
  return JsonArray(warnings, [](const Warning& warning) {
    return Json{{"code", warning.code}, {"message", warning.message}, {"count", warning.count}};
  });
}

const Json& Member(const Json& object, const char* key) {
  static const Json kNull;
  const auto found = object.find(key);
  return found == object.end() ? kNull : *found;
}

std::string TextAt(const Json& object, const char* key) {
  const Json& value = Member(object, key);
  return value.is_string() ? value.get<std::string>() : "";
}

std::optional<double> NumberAt(const Json& object, const char* key) {
  const Json& value = Member(object, key);
  return value.is_number() && std::abs(value.get<double>()) < 9e18 ? std::optional(value.get<double>()) : std::nullopt;
}

Json ParseJson(std::string_view text) {
  constexpr int kDeepest = 64;
  const auto shallow = [](int depth, Json::parse_event_t, const Json&) { return depth < kDeepest; };
  Json json = Json::parse(text, shallow, false);
  if (json.is_discarded()) json = nullptr;
  return json;
}

Json ParsePythonJson(std::string text) {
  for (const std::string_view word : {": Infinity", ": -Infinity", ": NaN"}) text = Replaced(text, word, ": null");
  return ParseJson(text);
}

std::string DumpJson(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace stepscope
