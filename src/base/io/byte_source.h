#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace stepscope::io {

class ByteSource {
 public:
  virtual ~ByteSource() = default;
  // Fills the buffer. A count below `size` means that the stream has ended.
  virtual std::size_t Read(char* buffer, std::size_t size) = 0;
  std::string ReadUpTo(std::size_t size);
};

// What happened while a file was read, decompressed and decoded.
struct SourceState {
  std::int64_t file_bytes = 0;  // The bytes read from the file so far.
  std::string cut;              // Why the stream ended early.
  bool bad_checksum = false;
  bool compressed = false;
  std::string unsupported;  // If the stream ended early because we cannot decode it, this says why and what to do.

  // Throws InputError if `unsupported` is set.
  void ThrowIfUnsupported(const std::string& path) const;
  // Also throws if the stream was truncated or corrupt. This is for readers that cannot use part of a file.
  void ThrowIfDamaged(const std::string& path) const;
};

// "-" is standard input. Throws InputError.
std::unique_ptr<ByteSource> OpenFile(const std::string& path, SourceState& state);
std::unique_ptr<ByteSource> OpenBytes(std::string_view bytes, SourceState& state);

// Decompresses gzip, zstd, xz or bzip2, which it recognises by the content and not by the file's name.
std::unique_ptr<ByteSource> Decompress(std::unique_ptr<ByteSource> bytes, SourceState& state);
// Decompresses the bytes, and returns UTF-8 without a byte-order mark. UTF-16 is converted only if it has a mark.
std::unique_ptr<ByteSource> Decode(std::unique_ptr<ByteSource> bytes, SourceState& state);

// Returns up to `size` bytes of a file's decoded text. What this takes from a pipe or from standard input is kept, and
// the next OpenFile() of that path begins with it, so nothing is lost. Throws InputError.
std::string ReadStart(const std::string& path, std::size_t size);

// Reads a small text file that a user may have saved, such as a config. It converts the text as Decode() does, but does
// not decompress it. Throws InputError.
std::string ReadTextFile(const std::string& path);

}  // namespace stepscope::io
