// Other programs that we run to their end, such as py-spy.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "base/os/process.h"

namespace stepscope::os {

std::filesystem::path OwnProgram();
// Beside our own program, where a package's extra puts it, or else on the PATH.
std::optional<std::filesystem::path> FindTool(const std::string& name);

struct ToolOutcome {
  std::string failure;  // Such as "exited with status 1". Empty where it succeeded.
  std::string output;   // Its last megabyte of standard output and standard error.
};

// The first word is a path. It is killed after `limit`, or once `cancelled` says so. Any thread may call.
ToolOutcome RunTool(const Command& command, std::chrono::milliseconds limit,
                    const std::function<bool()>& cancelled = {});

}  // namespace stepscope::os
