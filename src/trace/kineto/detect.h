#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "trace/model/reading.h"

// Finds out what a file is without keeping its events.
namespace stepscope::kineto {

// Returns whether the file starts like a trace.
bool Sniff(const std::filesystem::path& path);

// A gzipped trace grows under its final name and may pause, so only its trailer proves that it is complete. A plain
// trace is complete when its brackets close.
model::FileState CheckFile(const std::filesystem::path& path);

// Says what a file that starts with `text` is and what to do instead, from resources/other_files.toml. `named` says
// that the user passed it as a trace. Otherwise the result is empty unless users mistake such files for traces.
std::string DescribeNonTrace(std::string_view text, bool named);

}  // namespace stepscope::kineto
