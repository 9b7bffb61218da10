#include <algorithm>
#include <vector>

#include "base/core/pattern.h"
#include "base/core/resources.h"
#include "base/core/text.h"
#include "base/core/toml_reader.h"
#include "trace/kineto/detect.h"

namespace stepscope::kineto {
namespace {

constexpr std::size_t kMaxBytesSearched = 256 << 10;

struct OtherFile {
  Pattern pattern;
  std::string message;
  bool only_if_named = false;
};

const std::vector<OtherFile>& OtherFiles() {
  static const std::vector<OtherFile> kinds = [] {
    std::vector<OtherFile> read;
    TableReader::Parse({"other_files.toml", ResourceContent("other_files.toml")}, [&](const TableReader& top) {
      for (const TableReader& table : top.Tables("kind")) {
        OtherFile& kind = read.emplace_back();
        table.Read({{"pattern", kind.pattern}, {"message", kind.message}, {"only_if_named", kind.only_if_named}});
      }
    });
    return read;
  }();
  return kinds;
}

// Perfetto's format has no signature. It is a series of protobuf records, each with the byte 0x0a, a length and a
// packet.
bool IsPerfettoProtobuf(std::string_view bytes) {
  constexpr int kPacketsChecked = 4, kMaxLengthBits = 28;
  const auto is_binary = [](unsigned char byte) { return byte < '\t' || (byte > '\r' && byte < '\x1b'); };
  if (std::ranges::none_of(bytes.substr(0, 256), is_binary)) return false;
  std::size_t at = 0;
  for (int packets = 0; packets < kPacketsChecked && at < bytes.size(); ++packets) {
    if (bytes[at++] != '\n') return false;
    std::size_t length = 0;
    for (int shift = 0; at < bytes.size() && shift < kMaxLengthBits; shift += 7) {
      const auto byte = static_cast<unsigned char>(bytes[at++]);
      length |= std::size_t{byte & 0x7fU} << shift;
      if (byte < 0x80) break;
    }
    at += length;
  }
  return true;
}

}  // namespace

std::string DescribeNonTrace(std::string_view text, bool named) {
  if (named && Trim(text).empty()) {
    return "it is empty. The profiler may still be writing it, or the disk was full. Wait, or capture again. "
           "If it should be a log, save both of the server's streams (2>&1).";
  }
  if (IsPerfettoProtobuf(text)) {
    return "it is in Perfetto's binary format, which Stepscope does not read. If rocprofv3 wrote it, record again "
           "with `--output-format rocpd` (or json, or csv). With the torch profiler, export Chrome's JSON.";
  }
  text = text.substr(0, kMaxBytesSearched);
  for (const OtherFile& kind : OtherFiles()) {
    if ((named || !kind.only_if_named) && kind.pattern.FoundIn(text)) return kind.message;
  }
  return "";
}

}  // namespace stepscope::kineto
