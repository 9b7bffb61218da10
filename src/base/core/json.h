#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "base/core/json_fwd.h"
#include "base/core/warning.h"

namespace stepscope {

// `null` is "not known".
template <typename T>
Json OrNull(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}
inline Json OrNull(const std::string& text) { return text.empty() ? Json() : Json(text); }

template <typename Range, typename Convert>
Json JsonArray(const Range& items, Convert convert) {
  Json array = Json::array();
  for (const auto& item : items) array.push_back(convert(item));
  return array;
}

Json ToJson(const Warnings& warnings);

// For JSON from outside, where anything may be missing or of another type: null, empty and nothing stand for that.
const Json& Member(const Json& object, const char* key);
std::string TextAt(const Json& object, const char* key);
std::optional<double> NumberAt(const Json& object, const char* key);

// For text from outside. Null where it is not JSON. What is nested too deeply for the library's recursive copying and
// printing is left out.
Json ParseJson(std::string_view text);

// The same where Python may have written Infinity or NaN, which become null.
Json ParsePythonJson(std::string text);

// Never throws on invalid UTF-8. An indent of -1 gives one line.
std::string DumpJson(const Json& json, int indent = 2);

}  // namespace stepscope
