#include "base/core/json.h"

namespace stepscope {

Json ToJson(const Warnings& warnings) {
  return JsonArray(warnings, [](const Warning& warning) {
    return Json{{"code", warning.code}, {"message", warning.message}, {"count", warning.count}};
  });
}

Json ParseJson(std::string_view text) {
  constexpr int kDeepest = 64;
  const auto shallow = [](int depth, Json::parse_event_t, const Json&) { return depth < kDeepest; };
  Json json = Json::parse(text, shallow, false);
  if (json.is_discarded()) json = nullptr;
  return json;
}

Json ParsePythonJson(std::string text) {
  for (const std::string_view word : {": Infinity", ": -Infinity", ": NaN"}) {
    std::string replaced;
    std::size_t from = 0;
    for (std::size_t at = 0; (at = text.find(word, from)) != text.npos; from = at + word.size()) {
      replaced.append(text, from, at - from).append(": null");
    }
    if (from > 0) text = replaced.append(text, from);
  }
  return ParseJson(text);
}

std::string DumpJson(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace stepscope
