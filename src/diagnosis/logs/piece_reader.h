#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "base/io/byte_source.h"

namespace stepscope::logs {

// Cuts a log into pieces of whole lines. It removes NUL bytes, which a rotated log has where its old text was.
class PieceReader {
 public:
  // A line is cut if it is longer than this, and may be kept if it is up to twice as long.
  static constexpr std::size_t kPieceBytes = 256 << 10;

  explicit PieceReader(io::ByteSource& text) : text_(text) {}

  // Returns the next piece, which is in `buffer` and may be empty.
  std::span<char> Next(std::vector<char>& buffer);
  bool ended() const { return ended_; }
  std::int64_t bytes_read() const { return bytes_read_; }

 private:
  io::ByteSource& text_;
  std::string rest_;  // The start of the next piece.
  bool in_long_line_ = false, ended_ = false;
  std::int64_t bytes_read_ = 0;
};

}  // namespace stepscope::logs
