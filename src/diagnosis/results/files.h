// Finds and reads files of benchmark results. They may be compressed or in UTF-16, and may hold one JSON document, a
// list, or a result on each line.
#pragma once

#include <string>
#include <vector>

#include "diagnosis/results/result.h"

namespace stepscope::results {

// Returns the runs in a file, or in the result files under a folder, oldest first. Throws InputError if there is none.
std::vector<Run> ReadResults(const std::string& path);

// Checks the start of a file. Returns false for a trace, and for anything but a regular file.
bool IsResultFile(const std::string& path);

// Returns the regular, non-hidden files under a folder, oldest first. Returns none if the path is not a folder.
std::vector<std::string> FilesUnder(const std::string& folder);

// Returns whether a file that was found in a folder has both the name and the content of a result.
bool IsResultInFolder(const std::string& path);

}  // namespace stepscope::results
