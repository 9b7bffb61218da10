#include "trace/kineto/envelope.h"

#include <algorithm>

#include "base/core/json.h"
#include "base/core/numbers.h"
#include "base/core/text.h"
#include "trace/kineto/tokens.h"

namespace stepscope::kineto {
namespace {

// Larger values are not parsed, because a document tree takes many times the memory of its text.
constexpr std::size_t kMaxTreeBytes = 8 << 20;
constexpr std::size_t kMaxLabels = 50'000;

std::int64_t IntegerIn(const Json& object, const char* key, std::int64_t otherwise = 0) {
  const auto found = object.find(key);
  return found != object.end() && found->is_number_integer() ? found->get<std::int64_t>() : otherwise;
}

const Json& ArrayIn(const Json& object, const char* key) {
  static const Json kEmpty = Json::array();
  const auto found = object.find(key);
  return found != object.end() && found->is_array() ? *found : kEmpty;
}

std::vector<model::Device> ReadDevices(const Json& list) {
  std::vector<model::Device> devices;
  if (!list.is_array()) return devices;
  for (const Json& device : list) {
    if (!device.is_object()) continue;
    const auto small = [&](const char* key) { return static_cast<int>(IntegerIn(device, key)); };
    devices.push_back({IntegerIn(device, "id"), TextAt(device, "name"), small("computeMajor"), small("computeMinor"),
                       small("numSms"), small("warpSize"), IntegerIn(device, "totalGlobalMem")});
  }
  return devices;
}

void ReadDistribution(const Json& info, model::Metadata& metadata) {
  using model::kMaxRanks;
  if (const auto rank = IntegerIn(info, "rank", -1); rank >= 0 && rank < kMaxRanks) metadata.rank = rank;
  if (const auto size = IntegerIn(info, "world_size"); size > 0 && size <= kMaxRanks) metadata.world_size = size;
  metadata.groups.clear();
  for (const Json& group : ArrayIn(info, "pg_config")) {
    if (!group.is_object()) continue;
    metadata.groups.push_back({TextAt(group, "pg_name"), TextAt(group, "pg_desc"), {}});
    for (const Json& rank : ArrayIn(group, "ranks")) {
      if (rank.is_number_integer()) metadata.groups.back().ranks.push_back(rank.get<int>());
    }
  }
}

void ReadField(std::string_view key, std::string_view value, model::Metadata& metadata) {
  const auto tree = [&] { return value.size() > kMaxTreeBytes ? Json() : ParseJson(value); };
  bool repaired = false;
  if (key == "deviceProperties") metadata.devices = ReadDevices(tree());
  if (key == "distributedInfo") ReadDistribution(tree(), metadata);
  if (key == "baseTimeNanoseconds") {
    // Tools that hold numbers as doubles write 1.7e+18, which is beyond the range that ParseId() scales.
    const double real = LeadingNumber<double>(value).value_or(0);
    const Nanos rounded = real > 0 && real < 4e18 ? static_cast<Nanos>(real) : 0;
    metadata.base_time = std::clamp<Nanos>(ParseId(value).value_or(rounded), 0, Nanos{4} << 60);
  }
  if (key == "trace_id") metadata.trace_id = DecodeString(Unquoted(value), repaired);
  if (key == "host_name") metadata.host_name = DecodeString(Unquoted(value), repaired);
  if (key == "stepscope_engine") metadata.engine = DecodeString(Unquoted(value), repaired);
  if (key == "stepscope_stage") metadata.stage = DecodeString(Unquoted(value), repaired);
  if (key == "stepscope_synthetic") metadata.synthetic = true;
  if (key == "stepscope_profiler") metadata.profiler = DecodeString(Unquoted(value), repaired);
  if ((key.starts_with("cupti_") || key.starts_with("cuda_")) && metadata.vendor.empty()) metadata.vendor = "nvidia";
  if (key.starts_with("roctracer_") || key.starts_with("rocprofiler") || key.starts_with("hip_")) {
    metadata.vendor = "amd";
  }
}

// Reads the ranks' metadata in our own merged export.
void ReadRanks(std::string_view value, Envelope& envelope) {
  Scanner scanner(value, 0, true);
  const auto at_object = [&scanner] {
    char next = 0;
    return scanner.Peek(next) && next == '{';
  };
  if (!at_object()) return;
  scanner.Object([&](std::string_view label) {
    if (!at_object() || envelope.ranks.size() >= kMaxLabels) return Scan::kDamaged;
    model::Metadata& metadata = envelope.ranks[std::string(label)];
    return scanner.Object([&](std::string_view field) {
      std::string_view text;
      const Scan member = scanner.Value(text, 1);
      if (member == Scan::kDone) ReadField(field, text, metadata);
      return member;
    });
  });
}

// Reads the value of a top-level key, at which the scanner stands.
Scan ReadMember(Scanner& scanner, std::string_view key, Envelope& envelope) {
  std::string_view value;
  const Scan scan = scanner.Value(value, 1);
  if (scan == Scan::kDone) key == "stepscope_ranks" ? ReadRanks(value, envelope) : ReadField(key, value, envelope.file);
  return scan;
}

// Finds the events by searching for their key, for a file whose metadata before them is damaged.
Opening FindEventsByName(std::string_view text) {
  constexpr std::string_view kKey = "\"traceEvents\"";
  const std::size_t key = text.find(kKey);
  const std::size_t bracket = key == text.npos ? key : text.find_first_not_of(" \t\r\n:", key + kKey.size());
  if (bracket == text.npos) return {};
  return {text[bracket] == '[' ? Scan::kDone : Scan::kDamaged, bracket + 1, true, true};
}

}  // namespace

Opening ReadOpening(std::string_view text, Envelope& envelope) {
  Scanner scanner(text, 0, false);
  char first = 0;
  if (!scanner.Peek(first)) return {};
  if (first == '[') {
    scanner.Skip();
    const std::size_t events_at = scanner.at();
    if (!scanner.Peek(first)) return {};
    return {first == '{' || first == '[' ? Scan::kDone : Scan::kDamaged, events_at, false};
  }
  if (first != '{') return {Scan::kDamaged};

  const std::size_t brace = scanner.at();
  Opening opening;
  const Scan scan = scanner.Object([&](std::string_view key) {
    char next = 0;
    if (key == "ph") opening = {Scan::kDone, brace, false};  // The file has one event per line.
    if (key == "traceEvents" && scanner.Peek(next) && next == '[') opening = {Scan::kDone, scanner.at() + 1, true};
    // Returning kIncomplete stops the scanner at the events.
    return opening.scan == Scan::kDone ? Scan::kIncomplete : ReadMember(scanner, key, envelope);
  });
  if (scan == Scan::kDone) return {Scan::kDamaged};
  return scan == Scan::kDamaged ? FindEventsByName(text) : opening;
}

Closing ReadClosing(std::string_view text, bool in_object, Envelope& envelope) {
  Scanner scanner(text, 0, true);
  const auto read_member = [&](std::string_view key) { return ReadMember(scanner, key, envelope); };
  const Scan scan = in_object ? scanner.Members(read_member) : Scan::kDone;
  const std::string_view rest = text.substr(std::min(scanner.at(), text.size()));
  // A path that ends in a backslash leaves its string open.
  const bool open_string =
      Trim(text).ends_with('}') && Trim(Trim(text).substr(0, Trim(text).size() - 1)).ends_with("\\\"");
  return {scan != Scan::kIncomplete || open_string, Contains(rest, "\"ph\""), scan == Scan::kDamaged};
}

}  // namespace stepscope::kineto
