#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>

#include "base/io/byte_source.h"

// What libarchive reads for us: zip and tar, and the compressions other than gzip, for which ISA-L is faster.
namespace stepscope::io {

// Undoes zstd, xz or bzip2. Where the stream is cut or corrupt it gives what came before and notes why in `state`.
std::unique_ptr<ByteSource> Expand(std::unique_ptr<ByteSource> compressed, SourceState& state);

// Whether it is an ordinary file that holds a zip or a tar, which may be compressed.
bool IsArchive(const std::filesystem::path& file);

// The members in their order. Read() gives the bytes of the latest. Damage ends the list, and is noted in `state`.
class Archive : public ByteSource {
 public:
  struct Member {
    std::filesystem::path name;  // As it is stored, so it may lead anywhere.
    bool is_file = false;
    std::int64_t modified_s = 0;
    bool is_encrypted = false;  // It cannot be read.
  };

  virtual std::optional<Member> Next() = 0;
};

// Throws InputError.
std::unique_ptr<Archive> OpenArchive(const std::filesystem::path& file, SourceState& state);

}  // namespace stepscope::io
