#include "serving/load/request.h"

#include "base/core/text.h"

namespace stepscope::load {

std::string TextOf(const Json& messages) {
  std::vector<std::string> texts;
  for (const Json& message : messages) {
    // The content is a list of parts or one string, which the loop visits once.
    for (const Json& part : Member(message, "content"))
      texts.push_back(part.is_string() ? part.get<std::string>() : TextAt(part, "text"));
  }
  std::erase(texts, "");
  return Join(texts, "\n\n");
}

Json OneMessage(const char* role, const std::string& content) {
  return Json::array({{{"role", role}, {"content", content}}});
}

}  // namespace stepscope::load
