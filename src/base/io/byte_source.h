#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace stepscope::io {

// A stream of bytes.
class ByteSource {
 public:
  virtual ~ByteSource() = default;
  // Fills the buffer; a shorter count means the end.
  virtual std::size_t Read(char* buffer, std::size_t size) = 0;
  std::string ReadUpTo(std::size_t size);
};

// What the layers under a text met on the way.
struct SourceState {
  std::int64_t file_bytes = 0;  // Taken from the file so far.
  std::string cut;              // Why the stream ended early.
  bool bad_checksum = false;
  bool compressed = false;
  std::string unsupported;  // Where the stream is sound, but cut because we cannot unpack it: why, and what to do.

  // Throws InputError.
  void RefuseUnsupported(const std::string& path) const;
  // For a reader that has no use for a part of the file. Throws InputError.
  void RefuseDamage(const std::string& path) const;
};

// "-" is standard input. Throws InputError.
std::unique_ptr<ByteSource> OpenFile(const std::string& path, SourceState& state);
std::unique_ptr<ByteSource> OpenBytes(std::string_view bytes, SourceState& state);

// Undoes gzip, zstd, xz or bzip2. Content decides, not the name.
std::unique_ptr<ByteSource> Decompress(std::unique_ptr<ByteSource> bytes, SourceState& state);
// UTF-8 text without a byte-order mark, from bytes that may be compressed or UTF-16.
std::unique_ptr<ByteSource> Decode(std::unique_ptr<ByteSource> bytes, SourceState& state);

}  // namespace stepscope::io
