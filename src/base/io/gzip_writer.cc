#include "base/io/gzip_writer.h"

#include <fmt/format.h>
#include <isa-l/igzip_lib.h>

#include <cstdint>
#include <utility>
#include <vector>

#include "base/core/error.h"

namespace stepscope::io {
namespace {

// Compressing in pieces also keeps each call within ISA-L's 32-bit lengths.
constexpr std::size_t kPieceBytes = std::size_t{1} << 18;

}  // namespace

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
