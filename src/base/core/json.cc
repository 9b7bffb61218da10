#include "base/core/json.h"

#include <json-c/json_object.h>
#include <json-c/json_tokener.h>
#include <json-c/json_visit.h>

#include <cmath>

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
  constexpr int kMaxDepth = 64;
  const auto shallow = [](int depth, Json::parse_event_t, const Json&) { return depth < kMaxDepth; };
  Json json = Json::parse(text, shallow, false);
  if (json.is_discarded()) json = nullptr;
  return json;
}

std::string RepairPythonJson(std::string text) {
  const bool may_need_repair =
      Contains(text, "NaN") || Contains(text, "Infinity") || Contains(text, "\\ud") || Contains(text, "\\uD");
  if (!may_need_repair || Json::accept(text)) return text;
  // json-c reads all that Python writes, and replaces unpaired surrogates by itself. Its strict mode is not used,
  // because some versions refuse valid JSON in it.
  json_tokener* tokener = json_tokener_new_ex(/*depth=*/1024);
  json_object* root = json_tokener_parse_ex(tokener, text.c_str(), -1);
  if (root != nullptr && json_tokener_get_parse_end(tokener) >= text.size()) {
    const auto nullify = [](json_object* value, int, json_object*, const char*, std::size_t*, void*) {
      // json-c clamps an integer of over 64 bits, such as a hash, so that its value is not known either.
      const bool clamped = json_object_is_type(value, json_type_int) &&
                           (json_object_get_uint64(value) == UINT64_MAX || json_object_get_int64(value) == INT64_MIN);
      if (clamped || (json_object_is_type(value, json_type_double) && !std::isfinite(json_object_get_double(value))))
        json_object_set_serializer(value, json_object_userdata_to_json_string, const_cast<char*>("null"), nullptr);
      return JSON_C_VISIT_RETURN_CONTINUE;
    };
    json_c_visit(root, 0, nullify, nullptr);
    text = json_object_to_json_string_ext(root, JSON_C_TO_STRING_PLAIN);
  }
  json_object_put(root);
  json_tokener_free(tokener);
  return text;
}

Json ParsePythonJson(std::string text) { return ParseJson(RepairPythonJson(std::move(text))); }

std::string DumpJson(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace stepscope
