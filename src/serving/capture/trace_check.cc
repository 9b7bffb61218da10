#include "serving/capture/trace_check.h"

#include <isa-l/igzip_lib.h>
#include <re2/re2.h>

#include <fstream>
#include <memory>
#include <string>

namespace stepscope::capture {
namespace {

constexpr std::size_t kBlockBytes = 1 << 20;
// Room for the properties of many devices, which may stand before the world's size.
constexpr std::size_t kHeaderBytes = 1 << 16;

void KeepHeader(std::string_view bytes, std::string& header) {
  header.append(bytes.substr(0, kHeaderBytes - header.size()));
}

std::size_t ReadBlock(std::ifstream& file, std::string& block) {
  return file.read(block.data(), static_cast<std::streamsize>(block.size())).gcount();
}

bool GzipIsWhole(std::ifstream& file, std::string& header) {
  const auto state = std::make_unique<inflate_state>();
  isal_inflate_init(state.get());
  state->crc_flag = ISAL_GZIP;
  std::string in(kBlockBytes, '\0');
  std::string out(kBlockBytes, '\0');
  while (const std::size_t count = ReadBlock(file, in)) {
    state->next_in = reinterpret_cast<std::uint8_t*>(in.data());
    state->avail_in = static_cast<std::uint32_t>(count);
    do {
      if (state->block_state == ISAL_BLOCK_FINISH) {
        if (state->avail_in == 0) break;
        isal_inflate_reset(state.get());  // Another member follows.
        state->crc_flag = ISAL_GZIP;
      }
      state->next_out = reinterpret_cast<std::uint8_t*>(out.data());
      state->avail_out = kBlockBytes;
      if (isal_inflate(state.get()) != ISAL_DECOMP_OK) return false;
      KeepHeader({out.data(), kBlockBytes - state->avail_out}, header);
    } while (state->avail_in > 0 || state->avail_out == 0);
  }
  return state->block_state == ISAL_BLOCK_FINISH;
}

bool BracketsClose(std::ifstream& file, std::string& header) {
  std::string block(kBlockBytes, '\0');
  std::int64_t depth = 0;
  bool in_string = false;
  bool escaped = false;
  bool closed = false;
  while (const std::size_t count = ReadBlock(file, block)) {
    KeepHeader({block.data(), count}, header);
    for (const char c : std::string_view(block.data(), count)) {
      // No string spans lines, so an unescaped quote in a name, which profilers do write, spoils one line only.
      if (c == '\n') in_string = false;
      if (in_string) {
        in_string = escaped || c != '"';
        escaped = !escaped && c == '\\';
      } else if (c == '"') {
        in_string = true;
      } else if (c == '{' || c == '[') {
        ++depth;
        closed = false;
      } else if (c == '}' || c == ']') {
        closed = --depth <= 0;
      }
    }
  }
  return closed;
}

}  // namespace

TraceCheck CheckTrace(const std::filesystem::path& file) {
  std::ifstream stream(file, std::ios::binary);
  std::string header;
  TraceCheck check{.whole = stream.peek() == 0x1f ? GzipIsWhole(stream, header) : BracketsClose(stream, header)};
  static const RE2 world_size(R"("distributedInfo":\s*\{[^{}\[]*"world_size":\s*(\d{1,6}))", RE2::Latin1);
  RE2::PartialMatch(header, world_size, &check.world_size);
  return check;
}

}  // namespace stepscope::capture
