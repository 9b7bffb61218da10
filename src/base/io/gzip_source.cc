#include "base/io/gzip_source.h"

#include <isa-l/igzip_lib.h>

#include <cstring>
#include <vector>

namespace stepscope::io {
namespace {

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

}  // namespace stepscope::io
