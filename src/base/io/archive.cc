#include "base/io/archive.h"

#include <archive.h>
#include <archive_entry.h>

#include <clocale>
#include <exception>
#include <utility>
#include <vector>

#include "base/core/error.h"
#include "base/core/text.h"

namespace stepscope::io {
namespace {

constexpr std::size_t kBlockBytes = 128 << 10;

// Only the formats and filters that are named here are linked: the rest of libarchive needs libxml2 and ICU.
class LibarchiveReader : public Archive {
 public:
  explicit LibarchiveReader(SourceState& state) : state_(state) {}

  // A zip's index is at its end, so the library reads that file itself.
  void OpenZip(const std::filesystem::path& file) {
    archive_read_support_format_zip(handle_.get());
    Check(archive_read_open_filename(handle_.get(), file.c_str(), kBlockBytes));
    counts_file_ = true;
  }

  void OpenTar(std::unique_ptr<ByteSource> bytes) {
    archive_read_support_format_tar(handle_.get());
    OpenStream(std::move(bytes));
  }

  void OpenCompressed(std::unique_ptr<ByteSource> bytes) {
    archive_read_support_filter_zstd(handle_.get());
    archive_read_support_filter_xz(handle_.get());
    archive_read_support_filter_bzip2(handle_.get());
    archive_read_support_format_raw(handle_.get());
    archive_read_support_format_empty(handle_.get());
    OpenStream(std::move(bytes));
    ended_ = !Next();
  }

  std::optional<Member> Next() override {
    if (ended_) return std::nullopt;
    // The library converts names to the thread's character set, and gives none where it cannot.
    static const locale_t kUtf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", nullptr);
    const locale_t before = uselocale(kUtf8);
    archive_entry* entry = nullptr;
    const int status = archive_read_next_header(handle_.get(), &entry);
    const char* name = status == ARCHIVE_OK || status == ARCHIVE_WARN ? archive_entry_pathname(entry) : nullptr;
    uselocale(before);
    if (status != ARCHIVE_WARN) Check(status);
    if (ended_) return std::nullopt;
    return Member{name != nullptr ? name : "",
                  archive_entry_filetype(entry) == AE_IFREG && archive_entry_hardlink(entry) == nullptr,
                  archive_entry_mtime(entry), archive_entry_is_encrypted(entry) != 0};
  }

  std::size_t Read(char* buffer, std::size_t size) override {
    std::size_t done = 0;
    while (done < size && !ended_) {
      // The reads are small, because one that fails loses the bytes that it had already decompressed.
      const la_ssize_t count = archive_read_data(handle_.get(), buffer + done, std::min(size - done, kSmallRead));
      if (count < 0) Check(ARCHIVE_FATAL);
      if (count <= 0) break;
      done += count;
    }
    if (counts_file_) state_.file_bytes = archive_filter_bytes(handle_.get(), -1);
    return done;
  }

 private:
  static constexpr std::size_t kSmallRead = 32 << 10;

  void OpenStream(std::unique_ptr<ByteSource> bytes) {
    inner_ = std::move(bytes);
    block_.resize(kBlockBytes);
    Check(archive_read_open(handle_.get(), this, nullptr, ReadBlock, nullptr));
  }

  // No exception may pass through the library.
  static la_ssize_t ReadBlock(archive*, void* context, const void** block) {
    auto& self = *static_cast<LibarchiveReader*>(context);
    *block = self.block_.data();
    try {
      return static_cast<la_ssize_t>(self.inner_->Read(self.block_.data(), self.block_.size()));
    } catch (const std::exception&) {
      self.failure_ = std::current_exception();
      return ARCHIVE_FATAL;
    }
  }

  void Check(int status) {
    if (failure_) std::rethrow_exception(failure_);
    if (status == ARCHIVE_OK) return;
    ended_ = true;
    if (status == ARCHIVE_EOF || !state_.cut.empty()) return;
    const char* why = archive_error_string(handle_.get());
    // libarchive has no way to raise zstd's limit of 128 MiB.
    if (why != nullptr && Contains(why, "Frame requires too much memory")) {
      state_.unsupported =
          "it was compressed with `zstd --long` and a window of over 128 MiB. Unpack it with `zstd -d --long=31`, and "
          "pass the result.";
    }
    state_.cut = std::string("it cannot be unpacked to its end (") + (why != nullptr ? why : "damaged data") + ")";
  }

  SourceState& state_;
  std::unique_ptr<ByteSource> inner_;
  std::vector<char> block_;
  std::exception_ptr failure_;
  bool ended_ = false, counts_file_ = false;
  std::unique_ptr<archive, decltype(&archive_read_free)> handle_{archive_read_new(), archive_read_free};
};

std::string ReadHead(ByteSource& source) {
  std::string head = source.ReadUpTo(512);
  head.resize(512);
  return head;
}

bool IsZip(const std::filesystem::path& file) {
  SourceState unused;
  return ReadHead(*OpenFile(file, unused)).starts_with("PK\x03\x04");
}

}  // namespace

std::unique_ptr<ByteSource> DecompressWithLibarchive(std::unique_ptr<ByteSource> compressed, SourceState& state) {
  auto reader = std::make_unique<LibarchiveReader>(state);
  reader->OpenCompressed(std::move(compressed));
  state.compressed = true;
  return reader;
}

bool IsArchive(const std::filesystem::path& file) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(file, ignored)) return false;
  try {
    SourceState state;
    return IsZip(file) || ReadHead(*Decompress(OpenFile(file, state), state)).substr(257, 5) == "ustar";
  } catch (const InputError&) {
    return false;
  }
}

std::unique_ptr<Archive> OpenArchive(const std::filesystem::path& file, SourceState& state) {
  auto reader = std::make_unique<LibarchiveReader>(state);
  IsZip(file) ? reader->OpenZip(file) : reader->OpenTar(Decompress(OpenFile(file, state), state));
  return reader;
}

}  // namespace stepscope::io
