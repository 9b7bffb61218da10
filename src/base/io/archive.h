#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>

#include "base/io/byte_source.h"

// libarchive reads zip and tar files for us, and every compression except gzip, for which ISA-L is faster.
namespace stepscope::io {

// Decompresses zstd, xz or bzip2. If the stream is truncated or corrupt, it ends there and `state` says why.
std::unique_ptr<ByteSource> DecompressWithLibarchive(std::unique_ptr<ByteSource> compressed, SourceState& state);

// Returns whether the path is a regular file that holds a zip archive or a tar archive, which may be compressed.
bool IsArchive(const std::filesystem::path& file);

// Iterates over an archive's members. Read() returns the current member's bytes. Damage ends the iteration, and is
// recorded in the SourceState.
class Archive : public ByteSource {
 public:
  struct Member {
    std::filesystem::path name;  // The name is not checked, so it may be absolute or contain "..".
    bool is_file = false;
    std::int64_t modified_s = 0;
    bool is_encrypted = false;  // An encrypted member cannot be read.
  };

  virtual std::optional<Member> Next() = 0;
};

// Throws InputError.
std::unique_ptr<Archive> OpenArchive(const std::filesystem::path& file, SourceState& state);

}  // namespace stepscope::io
