#include "base/secrets/request_text.h"

#include "base/core/pattern.h"
#include "base/core/text.h"

namespace stepscope::secrets {

std::string WithoutRequestText(std::string_view lines) {
  static const Pattern kQuote(
      R"(^(?P<before>.*?(prompts?|text|content|messages|conversation|inputs?|outputs?|_ids|tokens|query|body|request|response|arguments)\\?['"]?\s*[:=]\s*)\\?b?['"\[{(])",
      Pattern::Case::kIgnored);
  // Without quotes, only these words are sure to be followed by it.
  static const Pattern kPlain(R"(^(?P<before>.*?\b(prompt|messages|request body)\s*[:=]\s*)[^\s\d])",
                              Pattern::Case::kIgnored);
  std::vector<std::string> kept;
  for (const std::string_view line : Split(lines, '\n')) {
    std::size_t end = line.npos;
    for (const Pattern* pattern : {&kQuote, &kPlain}) {
      if (const auto groups = pattern->Match(line)) end = std::min(end, groups->at("before").size());
    }
    kept.push_back(std::string(line.substr(0, end)) + (end == line.npos ? "" : "[left out]"));
  }
  return Join(kept, "\n");
}

}  // namespace stepscope::secrets
