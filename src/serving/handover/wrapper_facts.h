#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "base/os/runtime_folder.h"

namespace stepscope::handover {

// What `stepscope run` knows of its engine, and tells the same user's other commands. It goes over a socket, since a
// key must not be in a file.
struct WrapperFacts {
  std::string admin_key;
  std::string trace_folder;  // One that the wrapper made for the engine.
  // CUPTI traces whole graphs. By its header, their kernels then stay hidden from every profiler for good.
  bool hides_graph_kernels = false;
};

std::string ToLine(const WrapperFacts& facts);
// All empty for a server that no wrapper of this user's runs. Nothing is sent to the URL.
WrapperFacts AskWrapper(std::string_view url, const std::filesystem::path& folder = os::RuntimeFolder());

}  // namespace stepscope::handover
