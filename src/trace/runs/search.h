#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "base/core/warning.h"
#include "trace/runs/archives.h"

namespace stepscope::runs {

// The names of the folders in which engines put the traces of their graphs being captured.
const std::set<std::string>& CaptureFolders();

// The files that may be traces in a folder or an archive, through links too. A folder with none stands for the archives
// in it. What cannot be looked into gets a warning. Throws InputError where there is no trace.
std::vector<std::filesystem::path> SearchForTraces(const std::filesystem::path& place, bool with_captures,
                                                   Archives& archives, Warnings& warnings);

// "X is a link to Y, which does not exist." Empty for any other path.
std::string DescribeDanglingLink(const std::filesystem::path& path);

}  // namespace stepscope::runs
