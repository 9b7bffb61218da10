#include "diagnosis/console/console_tail.h"

#include <algorithm>

#include "base/core/text.h"

namespace stepscope::console {

void ConsoleTail::Add(const CleanLine& line) {
  constexpr std::size_t kMaxKeptBytes = 2000;
  Tail& tail = streams_[line.stream == Stream::kStdout ? 0 : 1];
  if (Trim(line.text).empty()) {
    tail.overwrites &= line.ending == "\r";
    return;
  }
  if (tail.overwrites) tail.lines.pop_back();
  if (tail.lines.size() == kMaxLines) tail.lines.pop_front();
  std::string& kept = tail.lines.emplace_back(line.text.substr(0, kMaxKeptBytes));
  if (kept.size() < line.text.size()) kept += " ...";
  tail.overwrites = line.ending == "\r";
}

std::string ConsoleTail::Lines(std::size_t max_per_stream) const {
  std::string text;
  for (const Tail& tail : streams_) {
    for (std::size_t i = tail.lines.size() - std::min(tail.lines.size(), max_per_stream); i < tail.lines.size(); ++i)
      (text += Printable(tail.lines[i])) += '\n';
  }
  return text;
}

}  // namespace stepscope::console
