// The files in a snapshot folder. Writer and reader share a machine, so numbers keep its byte order.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "monitor/snapshot/snapshot.h"

namespace stepscope::snapshot {

std::string Encode(const Snapshot& snapshot);
// Nothing if the bytes are damaged or of another version.
std::optional<Snapshot> Decode(std::string_view bytes);

// "<pid>-<start ticks>.<vendor>"
std::string FileName(ProcessId process, Vendor vendor);
// A snapshot with only those three fields; nothing for any other name.
std::optional<Snapshot> ParseFileName(std::string_view name);

inline constexpr std::string_view kRequestFile = "request";
std::string EncodeRequest(Request request);
std::optional<Request> DecodeRequest(std::string_view text);

}  // namespace stepscope::snapshot
