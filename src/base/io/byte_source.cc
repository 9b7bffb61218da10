#include "base/io/byte_source.h"

#include <endian.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>
#include <utf8cpp/utf8.h>

#include <cerrno>
#include <cstring>
#include <filesystem>
#include <map>
#include <mutex>
#include <vector>

#include "base/core/error.h"
#include "base/core/files.h"
#include "base/io/archive.h"
#include "base/io/gzip.h"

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

// A pipe whose start has been read.
struct OpenPipe {
  explicit OpenPipe(const std::string& path) : file(path, state) {}

  SourceState state;
  FileSource file;
  std::string start;
  bool ended = false;  // A terminal would wait for more after its end.
};

// Returns the pipe that ReadStart() left open, or null. With `keep`, it opens the pipe if needed and leaves it open.
std::shared_ptr<OpenPipe> FindOpenPipe(const std::string& path, bool keep) {
  static std::mutex mutex;
  static std::map<std::string, std::shared_ptr<OpenPipe>> pipes;
  const std::lock_guard lock(mutex);
  if (keep && !pipes.contains(path)) pipes.emplace(path, std::make_shared<OpenPipe>(path));
  if (keep) return pipes[path];
  const auto node = pipes.extract(path);
  return node ? node.mapped() : nullptr;
}

// Reads a pipe from its first byte. With `keep`, what it reads is kept for the next reader too.
class PipeSource : public ByteSource {
 public:
  PipeSource(std::shared_ptr<OpenPipe> pipe, bool keep, SourceState& state)
      : pipe_(std::move(pipe)), keep_(keep), state_(state) {}

  std::size_t Read(char* buffer, std::size_t size) override {
    const std::size_t kept = pipe_->start.copy(buffer, size, std::min(offset_, pipe_->start.size()));
    const std::size_t fresh = pipe_->ended ? 0 : pipe_->file.Read(buffer + kept, size - kept);
    pipe_->ended |= kept + fresh < size;
    if (keep_) pipe_->start.append(buffer + kept, fresh);
    offset_ += kept + fresh;
    state_.file_bytes += static_cast<std::int64_t>(kept + fresh);
    return kept + fresh;
  }

 private:
  const std::shared_ptr<OpenPipe> pipe_;
  const bool keep_;
  SourceState& state_;
  std::size_t offset_ = 0;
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

// Lets a caller look at the first bytes of a stream, which may be a pipe, without consuming them.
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

// Converts UTF-16, which PowerShell's redirection and Notepad's "Unicode" write, to UTF-8.
class Utf16Source : public ByteSource {
 public:
  Utf16Source(std::unique_ptr<ByteSource> inner, bool big_endian, SourceState& state)
      : inner_(std::move(inner)), big_endian_(big_endian), state_(state) {}

  std::size_t Read(char* buffer, std::size_t size) override {
    while (converted_.size() < size && !ended_) ConvertBlock();
    const std::size_t count = converted_.copy(buffer, size);
    converted_.erase(0, count);
    return count;
  }

 private:
  void ConvertBlock() {
    constexpr std::size_t kBlockUnits = 1 << 13;
    std::uint16_t block[kBlockUnits];
    const std::size_t count = inner_->Read(reinterpret_cast<char*>(block), sizeof block) / 2;
    ended_ = count < kBlockUnits;
    for (std::size_t i = 0; i < count; ++i) units_.push_back(big_endian_ ? be16toh(block[i]) : le16toh(block[i]));
    // The first half of a surrogate pair waits for the next block.
    const auto end = units_.end() - (!units_.empty() && (units_.back() & 0xFC00) == 0xD800 ? 1 : 0);
    try {
      utf8::utf16to8(units_.begin(), end, std::back_inserter(converted_));
    } catch (const utf8::exception&) {
      ended_ = true;
      state_.cut = "it is not valid UTF-16";
      state_.unsupported = "it begins with a UTF-16 byte-order mark, but is not valid UTF-16. Save it as UTF-8.";
    }
    units_.erase(units_.begin(), end);
  }

  std::unique_ptr<ByteSource> inner_;
  bool big_endian_;
  SourceState& state_;
  bool ended_ = false;
  std::vector<std::uint16_t> units_;
  std::string converted_;
};

std::unique_ptr<ByteSource> ToUtf8(std::unique_ptr<ByteSource> bytes, SourceState& state) {
  auto source = std::make_unique<PeekSource>(std::move(bytes));
  const bool big_endian = source->Skip("\xfe\xff");
  if (big_endian || source->Skip("\xff\xfe"))
    return std::make_unique<Utf16Source>(std::move(source), big_endian, state);
  source->Skip("\xef\xbb\xbf");
  return source;
}

}  // namespace

std::string ByteSource::ReadUpTo(std::size_t size) {
  std::string bytes(size, '\0');
  bytes.resize(Read(bytes.data(), size));
  return bytes;
}

void SourceState::ThrowIfUnsupported(const std::string& path) const {
  if (!unsupported.empty()) throw InputError(fmt::format("cannot read {}: {}", path, unsupported));
}

void SourceState::ThrowIfDamaged(const std::string& path) const {
  ThrowIfUnsupported(path);
  if (!cut.empty() || bad_checksum)
    throw InputError(fmt::format("{} is cut short or damaged, so it cannot be unpacked. Copy it again.", path));
}

std::unique_ptr<ByteSource> OpenFile(const std::string& path, SourceState& state) {
  if (std::shared_ptr<OpenPipe> pipe = FindOpenPipe(path, /*keep=*/false))
    return std::make_unique<PipeSource>(std::move(pipe), /*keep=*/false, state);
  return std::make_unique<FileSource>(path, state);
}

std::unique_ptr<ByteSource> OpenBytes(std::string_view bytes, SourceState& state) {
  return std::make_unique<BytesSource>(bytes, state);
}

std::unique_ptr<ByteSource> Decompress(std::unique_ptr<ByteSource> bytes, SourceState& state) {
  // There may be two layers, because a web server or a script may compress a file that is already gzipped.
  for (int layer = 0; layer < 2; ++layer) {
    auto source = std::make_unique<PeekSource>(std::move(bytes));
    const std::string head(source->head());
    // The second signature is that of the skippable frame with which pzstd begins.
    const bool zstd = head == "\x28\xb5\x2f\xfd" || head == "\x50\x2a\x4d\x18";
    if (head.starts_with("\x1f\x8b")) {
      bytes = Gunzip(std::move(source), state);
    } else if (zstd || head == "\xfd\x37zX" || head.starts_with("BZh")) {
      bytes = DecompressWithLibarchive(std::move(source), state);
    } else {
      return source;
    }
  }
  return bytes;
}

std::unique_ptr<ByteSource> Decode(std::unique_ptr<ByteSource> bytes, SourceState& state) {
  return ToUtf8(Decompress(std::move(bytes), state), state);
}

std::string ReadStart(const std::string& path, std::size_t size) {
  SourceState state;
  std::error_code ignored;
  if (path != "-" && !std::filesystem::is_other(path, ignored))
    return Decode(OpenFile(path, state), state)->ReadUpTo(size);
  return Decode(std::make_unique<PipeSource>(FindOpenPipe(path, /*keep=*/true), /*keep=*/true, state), state)
      ->ReadUpTo(size);
}

std::string ReadTextFile(const std::string& path) {
  const std::string bytes = ReadFile(path);
  SourceState state;
  // Two bytes of UTF-16 become at most three of UTF-8.
  std::string text = ToUtf8(OpenBytes(bytes, state), state)->ReadUpTo(bytes.size() + bytes.size() / 2);
  state.ThrowIfUnsupported(path);
  return text;
}

}  // namespace stepscope::io
