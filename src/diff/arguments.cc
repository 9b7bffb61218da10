#include "diff/arguments.h"

#include <map>

#include "base/json.h"
#include "secrets/redactor.h"

namespace stepscope::diff {
namespace {

bool NamesAKey(const std::string& key) {
  return secrets::IsSecretName(key) || key == "token" || key.ends_with(".token");
}

// A list may be a command line, and a string may hold one.
std::string WithoutKeys(const std::string& value) {
  const secrets::Redactor redactor;
  const auto shallow = [](int depth, Json::parse_event_t, const Json&) { return depth < 32; };
  const Json list = value.starts_with('[') ? Json::parse(value, shallow, false) : Json();
  return list.is_array() ? DumpJson(redactor.Value(list), -1) : redactor.Text(value);
}

}  // namespace

std::vector<ArgumentChange> CompareArguments(const inputs::ServerArguments& before,
                                             const inputs::ServerArguments& after) {
  std::map<std::string, Both<std::optional<std::string>>> values;
  for (const int side : {0, 1}) {
    for (const auto& [key, value] : (side == 0 ? before : after).values) {
      if (!NamesAKey(key)) values[key][side] = WithoutKeys(value);
    }
  }
  std::vector<ArgumentChange> changes;
  for (const auto& [key, value] : values) {
    if (value.before.value_or("null") != value.after.value_or("null")) changes.push_back({key, value});
  }
  return changes;
}

}  // namespace stepscope::diff
