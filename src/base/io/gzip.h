#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <string_view>

#include "base/core/files.h"
#include "base/io/byte_source.h"

// Reads and writes gzip with ISA-L.
namespace stepscope::io {

// Decompresses every gzip member. If the stream is truncated or corrupt, it ends there and `state` says why.
std::unique_ptr<ByteSource> Gunzip(std::unique_ptr<ByteSource> compressed, SourceState& state);

class Deflater;

// A gzip file that appears under its name only at Commit(). Small writes are buffered, so they are cheap. The header
// has no time or name, so equal content gives equal files. Failures throw EnvironmentError.
class GzipWriter {
 public:
  explicit GzipWriter(std::filesystem::path target);
  ~GzipWriter();

  void Write(std::string_view bytes);
  void Commit();

 private:
  AtomicFile file_;
  std::unique_ptr<Deflater> deflater_;
  std::string pending_;
};

std::string Gzip(std::string_view content);

}  // namespace stepscope::io
