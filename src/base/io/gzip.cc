#include "base/io/gzip.h"

#include <fmt/format.h>
#include <isa-l/igzip_lib.h>

#include <cstdint>
#include <cstring>
#include <utility>
#include <vector>

#include "base/core/error.h"

namespace stepscope::io {
namespace {

// Compressing in pieces also keeps each call within ISA-L's 32-bit lengths.
constexpr std::size_t kPieceBytes = std::size_t{1} << 18;

class GzipSource : public ByteSource {
 public:
  GzipSource(std::unique_ptr<ByteSource> inner, SourceState& state) : inner_(std::move(inner)), state_(state) {
    state_.compressed = true;
    isal_inflate_init(&inflate_);
    inflate_.next_in = input_.data();
    StartMember();
  }

  std::size_t Read(char* buffer, std::size_t size) override {
    std::size_t done = 0;
    while (done < size && !ended_) {
      if (inflate_.avail_in == 0) Refill();
      inflate_.next_out = reinterpret_cast<std::uint8_t*>(buffer + done);
      inflate_.avail_out = static_cast<std::uint32_t>(size - done);
      const std::uint32_t input_before = inflate_.avail_in;
      const int status = isal_inflate(&inflate_);
      const std::size_t made = size - done - inflate_.avail_out;
      done += made;
      if (status == ISAL_INCORRECT_CHECKSUM) {
        state_.bad_checksum = true;
        StartMember();
      } else if (status != ISAL_DECOMP_OK) {
        End("its gzip data is corrupt, as when several ranks write to one path");
      } else if (inflate_.block_state == ISAL_BLOCK_FINISH) {
        StartMember();
      } else if (made == 0 && inflate_.avail_in == input_before) {
        End("its gzip data ends early");
      }
    }
    return done;
  }

 private:
  void Refill() {
    std::memmove(input_.data(), inflate_.next_in, inflate_.avail_in);
    inflate_.next_in = input_.data();
    inflate_.avail_in += static_cast<std::uint32_t>(
        inner_->Read(reinterpret_cast<char*>(input_.data()) + inflate_.avail_in, input_.size() - inflate_.avail_in));
  }

  // ISA-L 2.30 mishandles a header that spans two calls, so the input buffer is topped up before each member.
  void StartMember() {
    if (inflate_.avail_in < input_.size() / 2) Refill();
    // Any other bytes after a member are padding, or were left by another writer.
    ended_ = inflate_.avail_in < 2 || inflate_.next_in[0] != 0x1f || inflate_.next_in[1] != 0x8b;
    isal_inflate_reset(&inflate_);
    inflate_.crc_flag = ISAL_GZIP;
  }

  void End(const char* why) {
    ended_ = true;
    if (state_.cut.empty()) state_.cut = why;
  }

  std::unique_ptr<ByteSource> inner_;
  SourceState& state_;
  std::vector<std::uint8_t> input_ = std::vector<std::uint8_t>(256 << 10);
  inflate_state inflate_{};
  bool ended_ = false;
};

}  // namespace

std::unique_ptr<ByteSource> Gunzip(std::unique_ptr<ByteSource> compressed, SourceState& state) {
  return std::make_unique<GzipSource>(std::move(compressed), state);
}

class Deflater {
 public:
  Deflater() {
    isal_deflate_init(&stream_);
    stream_.gzip_flag = IGZIP_GZIP;
    stream_.level = 2;
    stream_.level_buf = workspace_.data();
    stream_.level_buf_size = workspace_.size();
  }

  // Calls `emit` with each piece of output. `last` ends the stream.
  template <typename Emit>
  void Deflate(std::string_view bytes, bool last, Emit emit) {
    do {
      const std::string_view piece = bytes.substr(0, kPieceBytes);
      bytes.remove_prefix(piece.size());
      // ISA-L does not write to its input.
      stream_.next_in = reinterpret_cast<std::uint8_t*>(const_cast<char*>(piece.empty() ? "" : piece.data()));
      stream_.avail_in = piece.size();
      stream_.end_of_stream = last && bytes.empty();
      do {
        stream_.next_out = reinterpret_cast<std::uint8_t*>(output_.data());
        stream_.avail_out = output_.size();
        if (const int status = isal_deflate(&stream_); status != COMP_OK) {
          throw EnvironmentError(
              fmt::format("cannot compress: ISA-L returned {}; write to a name without .gz", status));
        }
        emit(std::string_view(output_.data(), output_.size() - stream_.avail_out));
      } while (stream_.end_of_stream ? stream_.internal_state.state != ZSTATE_END : stream_.avail_in > 0);
    } while (!bytes.empty());
  }

 private:
  isal_zstream stream_{};
  std::vector<std::uint8_t> workspace_ = std::vector<std::uint8_t>(ISAL_DEF_LVL2_DEFAULT);
  std::vector<char> output_ = std::vector<char>(kPieceBytes);
};

GzipWriter::GzipWriter(std::filesystem::path target)
    : file_(std::move(target)), deflater_(std::make_unique<Deflater>()) {}

GzipWriter::~GzipWriter() = default;

void GzipWriter::Write(std::string_view bytes) {
  if (pending_.size() + bytes.size() < kPieceBytes) {
    pending_ += bytes;
    return;
  }
  const auto emit = [this](std::string_view piece) { file_.Write(piece); };
  deflater_->Deflate(pending_, false, emit);
  deflater_->Deflate(bytes, false, emit);
  pending_.clear();
}

void GzipWriter::Commit() {
  deflater_->Deflate(pending_, true, [this](std::string_view piece) { file_.Write(piece); });
  pending_.clear();
  file_.Commit();
}

std::string Gzip(std::string_view content) {
  std::string packed;
  std::make_unique<Deflater>()->Deflate(content, true, [&](std::string_view piece) { packed += piece; });
  return packed;
}

}  // namespace stepscope::io
