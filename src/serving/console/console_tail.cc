#include "serving/console/console_tail.h"

#include "base/core/text.h"

namespace stepscope::console {

void ConsoleTail::Feed(Stream stream, std::string_view bytes) {
  constexpr std::size_t kKeptBytes = 48 << 10;
  Tail& tail = streams_[stream == Stream::kStdout ? 0 : 1];
  tail.bytes += bytes;
  if (tail.bytes.size() < 2 * kKeptBytes) return;
  tail.bytes.erase(0, tail.bytes.size() - kKeptBytes);
  tail.lacks_start = true;
}

std::string ConsoleTail::Lines(std::size_t most_of_each) const {
  std::string text;
  for (const Tail& tail : streams_) {
    const std::vector<std::string_view> lines = Split(tail.bytes, '\n');
    const std::size_t end = lines.empty() ? 0 : lines.size() - 1;
    for (std::size_t i = std::max<std::size_t>(tail.lacks_start, end - std::min(end, most_of_each)); i < end; ++i)
      (text += lines[i]) += '\n';
  }
  return text;
}

}  // namespace stepscope::console
