#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/os/runtime_folder.h"

namespace stepscope::handover {

// What `stepscope run` knows about its engine and tells the same user's other commands. It is sent over a socket,
// because the key must not be written to a file.
struct WrapperFacts {
  std::string admin_key;
  std::string trace_folder;  // A folder that the wrapper created for the engine.
  // The wrapper traces whole graphs. CUPTI's header says that this may hide their kernels from later profilers too.
  bool hides_graph_kernels = false;
};

std::string ToLine(const WrapperFacts& facts);
// Returns empty facts if this user has no wrapper around the server. Nothing is sent to the URL.
WrapperFacts AskWrapper(std::string_view url, const std::filesystem::path& folder = os::RuntimeFolder());

}  // namespace stepscope::handover
