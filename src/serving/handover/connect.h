#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

namespace stepscope::handover {

// The socket with that ending of the wrapper around the server; -1 where there is none. Throws for a malformed URL.
int ConnectToWrapper(std::string_view url, const std::filesystem::path& folder, std::string_view ending);

// Nothing at the connection's end, after a signal, or when the time is up.
std::optional<std::string> ReceiveLine(int socket, int timeout_ms);

}  // namespace stepscope::handover
