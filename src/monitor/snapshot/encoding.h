// The formats of the files in a snapshot folder. The writer and the reader share a machine, so numbers are in its byte
// order.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "monitor/snapshot/snapshot.h"

namespace stepscope::snapshot {

std::string Encode(const Snapshot& snapshot);
// Returns nothing if the bytes are damaged or have another version.
std::optional<Snapshot> Decode(std::string_view bytes);

// Returns "<pid>-<start ticks>.<vendor>".
std::string FileName(ProcessId process, Vendor vendor);
// Returns a snapshot with only those three fields set, or nothing for any other name.
std::optional<Snapshot> ParseFileName(std::string_view name);

inline constexpr std::string_view kRequestFile = "request";
std::string EncodeRequest(Request request);
std::optional<Request> DecodeRequest(std::string_view text);

}  // namespace stepscope::snapshot
