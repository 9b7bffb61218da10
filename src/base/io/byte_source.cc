#include "base/io/byte_source.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cerrno>
#include <cstring>

#include "base/core/error.h"
#include "base/core/text.h"
#include "base/io/archive.h"
#include "base/io/gzip_source.h"

namespace stepscope::io {
namespace {

class FileSource : public ByteSource {
 public:
  FileSource(const std::string& path, SourceState& state)
      : path_(path),
        state_(state),
        descriptor_(path == "-" ? dup(STDIN_FILENO) : open(path.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_ < 0) Fail();
  }
  ~FileSource() override { close(descriptor_); }

  std::size_t Read(char* buffer, std::size_t size) override {
    std::size_t done = 0;
    while (done < size) {
      const ssize_t count = read(descriptor_, buffer + done, size - done);
      if (count == 0) break;
      if (count < 0 && errno != EINTR) Fail();
      if (count > 0) done += count;
    }
    state_.file_bytes += static_cast<std::int64_t>(done);
    return done;
  }

 private:
  [[noreturn]] void Fail() const {
    throw InputError(fmt::format("cannot read {}: {}. Check the path and its permissions.", path_, strerror(errno)));
  }

  std::string path_;
  SourceState& state_;
  int descriptor_;
};

class BytesSource : public ByteSource {
 public:
  BytesSource(std::string_view bytes, SourceState& state) : bytes_(bytes), state_(state) {}

  std::size_t Read(char* buffer, std::size_t size) override {
    const std::size_t count = bytes_.copy(buffer, size);
    bytes_.remove_prefix(count);
    state_.file_bytes += static_cast<std::int64_t>(count);
    return count;
  }

 private:
  std::string_view bytes_;
  SourceState& state_;
};

// Shows the first bytes of a stream, which may be a pipe, without losing them.
class PeekSource : public ByteSource {
 public:
  explicit PeekSource(std::unique_ptr<ByteSource> inner) : inner_(std::move(inner)), head_(4, '\0') {
    head_.resize(inner_->Read(head_.data(), head_.size()));
  }

  std::string_view head() const { return head_; }
  bool Skip(std::string_view mark) {
    if (!head_.starts_with(mark)) return false;
    head_.erase(0, mark.size());
    return true;
  }

  std::size_t Read(char* buffer, std::size_t size) override {
    const std::size_t count = head_.copy(buffer, size);
    head_.erase(0, count);
    return count + (count < size ? inner_->Read(buffer + count, size - count) : 0);
  }

 private:
  std::unique_ptr<ByteSource> inner_;
  std::string head_;
};

// What PowerShell's redirection and Notepad's "Unicode" write.
class Utf16Source : public ByteSource {
 public:
  Utf16Source(std::unique_ptr<ByteSource> inner, bool big_endian) : inner_(std::move(inner)), big_endian_(big_endian) {}

  std::size_t Read(char* buffer, std::size_t size) override {
    while (ready_.size() < size && !ended_) Convert();
    const std::size_t count = ready_.copy(buffer, size);
    ready_.erase(0, count);
    return count;
  }

 private:
  void Convert() {
    char raw[1 << 14];
    const std::size_t count = inner_->Read(raw, sizeof raw);
    ended_ = count < sizeof raw;
    for (std::size_t i = 0; i + 1 < count; i += 2) {
      const char32_t unit = static_cast<unsigned char>(raw[i + (big_endian_ ? 0 : 1)]) << 8 |
                            static_cast<unsigned char>(raw[i + (big_endian_ ? 1 : 0)]);
      if (unit < 0x80) {
        ready_ += static_cast<char>(unit);
      } else if (unit >= 0xD800 && unit < 0xDC00) {
        high_ = unit;
      } else {
        const bool low = unit >= 0xDC00 && unit < 0xE000;
        AppendUtf8(low ? 0x10000 + ((high_ & 0x3FF) << 10 | (unit & 0x3FF)) : unit, ready_);
      }
    }
  }

  std::unique_ptr<ByteSource> inner_;
  bool big_endian_;
  bool ended_ = false;
  char32_t high_ = 0;
  std::string ready_;
};

}  // namespace

std::string ByteSource::ReadUpTo(std::size_t size) {
  std::string bytes(size, '\0');
  bytes.resize(Read(bytes.data(), size));
  return bytes;
}

void SourceState::RefuseUnsupported(const std::string& path) const {
  if (!unsupported.empty()) throw InputError(fmt::format("cannot read {}: {}", path, unsupported));
}

void SourceState::RefuseDamage(const std::string& path) const {
  RefuseUnsupported(path);
  if (!cut.empty() || bad_checksum)
    throw InputError(fmt::format("{} is cut short or damaged, so it cannot be unpacked. Copy it again.", path));
}

std::unique_ptr<ByteSource> OpenFile(const std::string& path, SourceState& state) {
  return std::make_unique<FileSource>(path, state);
}

std::unique_ptr<ByteSource> OpenBytes(std::string_view bytes, SourceState& state) {
  return std::make_unique<BytesSource>(bytes, state);
}

std::unique_ptr<ByteSource> Decompress(std::unique_ptr<ByteSource> bytes, SourceState& state) {
  // Twice, since a web server or a script may compress what is gzipped already.
  for (int layer = 0; layer < 2; ++layer) {
    auto source = std::make_unique<PeekSource>(std::move(bytes));
    const std::string head(source->head());
    // pzstd begins with a frame that is to be skipped.
    const bool zstd = head == "\x28\xb5\x2f\xfd" || head == "\x50\x2a\x4d\x18";
    if (head.starts_with("\x1f\x8b")) {
      bytes = Gunzip(std::move(source), state);
    } else if (zstd || head == "\xfd\x37zX" || head.starts_with("BZh")) {
      bytes = Expand(std::move(source), state);
    } else {
      return source;
    }
  }
  return bytes;
}

std::unique_ptr<ByteSource> Decode(std::unique_ptr<ByteSource> bytes, SourceState& state) {
  auto source = std::make_unique<PeekSource>(Decompress(std::move(bytes), state));
  const std::string head(source->head());
  const bool whole = head.size() == 4;
  const bool little = source->Skip("\xff\xfe") || (whole && head[0] != 0 && head[1] == 0 && head[3] == 0);
  const bool big = source->Skip("\xfe\xff") || (whole && head[1] != 0 && head[0] == 0 && head[2] == 0);
  if (little || big) return std::make_unique<Utf16Source>(std::move(source), big);
  source->Skip("\xef\xbb\xbf");
  return source;
}

}  // namespace stepscope::io
