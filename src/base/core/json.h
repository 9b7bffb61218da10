#pragma once

#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>

#include "base/core/json_fwd.h"
#include "base/core/warning.h"

namespace stepscope {

// In our JSON, null means "not known".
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

// These read other programs' JSON. If a member is missing or has another type, they return null, "" or nothing.
const Json& Member(const Json& object, const char* key);
std::string TextAt(const Json& object, const char* key);
std::optional<double> NumberAt(const Json& object, const char* key);

// Parses untrusted text, and returns null if it is not JSON. Values that are nested too deeply for the library's
// recursive copying and printing are dropped.
Json ParseJson(std::string_view text);

// Makes valid JSON of what Python's json module writes: NaN and Infinity become null, and an unpaired surrogate
// becomes U+FFFD. Text that is already valid, or that json-c cannot read, is returned unchanged.
std::string RepairPythonJson(std::string text);
// Like ParseJson, but also accepts what RepairPythonJson can repair.
Json ParsePythonJson(std::string text);

// Invalid UTF-8 is replaced. An indent of -1 gives one line.
std::string DumpJson(const Json& json, int indent = 2);

}  // namespace stepscope
