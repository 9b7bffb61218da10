#include "base/json.h"

namespace stepscope {

Json ToJson(const Warnings& warnings) {
  return JsonArray(warnings, [](const Warning& warning) {
    return Json{{"code", warning.code}, {"message", warning.message}, {"count", warning.count}};
  });
}

std::string DumpJson(const Json& json, int indent) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace stepscope
