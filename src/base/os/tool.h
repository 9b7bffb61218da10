// Finds and runs short-lived programs, such as py-spy.
#pragma once

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "base/os/process.h"

namespace stepscope::os {

std::filesystem::path OwnProgram();
// Looks beside our own program, where pip installs extras, and then on the PATH.
std::optional<std::filesystem::path> FindTool(const std::string& name);

struct ToolOutcome {
  std::string failure;  // Such as "exited with status 1". Empty where it succeeded.
  std::string output;   // Its last megabyte of standard output and standard error.
};

// The command's first word must be a path. The program is killed after `limit`, or once `cancelled` returns true. This
// function is thread-safe.
ToolOutcome RunTool(const Command& command, std::chrono::milliseconds limit,
                    const std::function<bool()>& cancelled = {});

}  // namespace stepscope::os
