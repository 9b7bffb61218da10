#include "trace/kineto/non_trace.h"

#include <algorithm>
#include <vector>

#include "base/core/pattern.h"
#include "base/core/resources.h"
#include "base/core/text.h"
#include "base/core/toml_reader.h"

namespace stepscope::kineto {
namespace {

constexpr std::size_t kTellingBytes = 256 << 10;

struct OtherFile {
  Pattern pattern;
  std::string message;
};

const std::vector<OtherFile>& OtherFiles() {
  static const std::vector<OtherFile> kinds = [] {
    std::vector<OtherFile> read;
    TableReader::Parse({"other_files.toml", ResourceContent("other_files.toml")}, [&](const TableReader& top) {
      for (const TableReader& table : top.Tables("kind")) {
        OtherFile& kind = read.emplace_back();
        table.Read({{"pattern", kind.pattern}, {"message", kind.message}});
      }
    });
    return read;
  }();
  return kinds;
}

// Perfetto's own format has no signature. It is a run of protobuf records, each the byte 0x0a, a length and a packet.
bool IsPerfettoProtobuf(std::string_view bytes) {
  constexpr int kConvincingPackets = 4, kLongestLengthBits = 28;
  const auto is_binary = [](unsigned char byte) { return byte < '\t' || (byte > '\r' && byte < '\x1b'); };
  if (std::ranges::none_of(bytes.substr(0, 256), is_binary)) return false;
  std::size_t at = 0;
  for (int packets = 0; packets < kConvincingPackets && at < bytes.size(); ++packets) {
    if (bytes[at++] != '\n') return false;
    std::size_t length = 0;
    for (int shift = 0; at < bytes.size() && shift < kLongestLengthBits; shift += 7) {
      const auto byte = static_cast<unsigned char>(bytes[at++]);
      length |= std::size_t{byte & 0x7fU} << shift;
      if (byte < 0x80) break;
    }
    at += length;
  }
  return true;
}

}  // namespace

std::string DescribeKnownNonTrace(std::string_view text) {
  if (IsPerfettoProtobuf(text)) {
    return "it is in Perfetto's binary format, which Stepscope does not read. If rocprofv3 wrote it, run that again "
           "with `--output-format rocpd` (or json, or csv). With the torch profiler, export Chrome's JSON.";
  }
  text = text.substr(0, kTellingBytes);
  const auto kind = std::ranges::find_if(OtherFiles(), [&](const OtherFile& any) { return any.pattern.FoundIn(text); });
  return kind == OtherFiles().end() ? "" : kind->message;
}

std::string DescribeNonTrace(std::string_view text) {
  const std::string_view content = Trim(text);
  if (content.empty()) {
    return "it is empty. The profiler may still be writing it, or the disk was full: capture again.";
  }
  const bool tar = text.size() > 262 && text.substr(257, 5) == "ustar";
  if (tar || content.starts_with("PK\x03\x04")) {
    return "it is a zip or tar archive that comes through a pipe or is compressed once more. Save or unpack it, and "
           "pass the file.";
  }
  if (content.starts_with("SQLite format 3")) {
    return "it is a SQLite database that comes through a pipe, or is none of Nsight Systems, rocprofv3 or RPD. Pass "
           "the file that the profiler wrote.";
  }
  if (content.starts_with("NVIDIA Tegra Profiler")) {
    return "it is a report of Nsight Systems that comes through a pipe. Save it, and pass the file.";
  }
  if (std::string known = DescribeKnownNonTrace(text); !known.empty()) return known;
  static const Pattern kJson(R"(^(\{\s*(["}]|$)|\[\s*([\[\]{"]|$|(-?[\d.]+|true|false|null)\s*(,|\]$))))");
  return std::string(kJson.FoundIn(content) ? "it is JSON without trace events."
                                            : "it is neither JSON nor gzipped JSON.") +
         " Pass the file that the torch profiler wrote (*.trace.json or *.trace.json.gz), or capture again if this is "
         "that file.";
}

}  // namespace stepscope::kineto
