#include "diagnosis/logs/piece_reader.h"

#include <algorithm>
#include <string_view>

namespace stepscope::logs {
namespace {

// Returns the length of the whole lines, or 0 if there are none. A collector splits long lines into parts of 16 kB,
// which must stay in one piece, so the piece ends after a shorter line if it can.
std::size_t LengthOfWholeLines(std::string_view text) {
  constexpr std::size_t kPartBytes = 16 << 10;
  const std::size_t whole = text.find_last_of("\n\r") + 1;
  for (std::size_t end = whole; end > 1 && text.size() - end < PieceReader::kPieceBytes / 2;) {
    const std::size_t start = text.rfind('\n', end - 2) + 1;
    if (end - start < kPartBytes) return end;
    end = start;
  }
  return whole;
}

}  // namespace

std::span<char> PieceReader::Next(std::vector<char>& buffer) {
  if (ended_) return {};
  buffer.resize(std::max(buffer.size(), rest_.size() + kPieceBytes));
  char* start = buffer.data();
  char* const fresh = std::ranges::copy(rest_, start).out;
  const std::size_t count = text_.Read(fresh, kPieceBytes);
  bytes_read_ += static_cast<std::int64_t>(count);
  ended_ = count < kPieceBytes;
  rest_.clear();
  char* end = fresh + count;
  if (const std::size_t nul = std::string_view(fresh, end).find('\0'); nul != std::string_view::npos)
    end = std::remove(fresh + nul, end, '\0');
  if (in_long_line_) {
    start = std::find(start, end, '\n');
    in_long_line_ = start == end;
  }
  if (ended_) return {start, end};

  const std::string_view text(start, end);
  const std::size_t whole = LengthOfWholeLines(text);
  if (whole > 0 || text.size() < kPieceBytes) {
    rest_ = text.substr(whole);
    return {start, whole};
  }
  // The cut is moved back to a space, because half of a key would no longer be recognised.
  in_long_line_ = true;
  return {start, std::min(text.rfind(' '), text.size())};
}

}  // namespace stepscope::logs
