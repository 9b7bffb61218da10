#include "monitor/observer/access_log.h"

#include <algorithm>

#include "base/core/text.h"

namespace stepscope::observer {

std::vector<std::string> AccessLog::Feed(console::Stream stream, std::string_view bytes, const Pattern& line_pattern) {
  // A longer line is a logged request or a progress bar.
  constexpr std::size_t kLongestLine = 2000;
  std::vector<std::string> routes;
  std::string& line = unfinished_[stream == console::Stream::kStdout ? 0 : 1];
  while (!bytes.empty()) {
    const std::size_t length = std::min(bytes.find('\n'), bytes.size());
    line += bytes.substr(0, std::min(length, kLongestLine - line.size()));
    if (length == bytes.size()) break;
    bytes.remove_prefix(length + 1);
    if (line.size() < kLongestLine && Contains(line, " HTTP/")) {
      if (auto groups = line_pattern.Match(line)) routes.push_back((*groups)["route"]);
    }
    line.clear();
  }
  return routes;
}

}  // namespace stepscope::observer
