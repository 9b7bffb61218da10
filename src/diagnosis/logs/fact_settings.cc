#include "diagnosis/logs/fact_settings.h"

#include <cstddef>
#include <string>
#include <utility>

#include "base/core/json.h"
#include "base/secrets/request_text.h"
#include "diagnosis/results/server_settings.h"

namespace stepscope::logs {
namespace {

constexpr std::size_t kMaxSettings = 3000, kMaxSettingBytes = 2000;

void RemoveRequestText(Json& json) {
  static const Pattern kTextName("template|system_prompt"), kJinja(R"(\{%|\{\{)");
  for (auto item = json.begin(); item != json.end();) {
    const bool is_scalar = !item->is_string() && !item->is_structured();
    const bool has_text_name =
        !is_scalar && json.is_object() && (kTextName.FoundIn(item.key()) || secrets::IsRequestField(item.key()));
    if (has_text_name || (item->is_string() && kJinja.FoundIn(item->get_ref<const std::string&>()))) {
      item = json.erase(item);
      continue;
    }
    if (item->is_structured()) RemoveRequestText(*item);
    ++item;
  }
}

}  // namespace

void AddLoggedSettings(Json fields, const Pattern& keeps, deployment::ServerSettings& settings) {
  RemoveRequestText(fields);
  for (auto& [key, value] : results::FlattenServerInfo(fields)) {
    const bool is_known = settings.values.contains(key);
    if (is_known ? keeps.FoundIn(key) : settings.values.size() >= kMaxSettings) continue;
    if (key.size() + value.size() > kMaxSettingBytes) continue;
    // An earlier line may have given None for an object that the engine has since filled in.
    if (const std::size_t dot = key.rfind('.'); dot != key.npos) settings.values.erase(key.substr(0, dot));
    settings.values[key] = std::move(value);
  }
}

}  // namespace stepscope::logs
