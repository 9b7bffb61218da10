// Finds and reads files of benchmark results. They may be compressed or in UTF-16, and may hold one JSON document, a
// list, or a result on each line.
#pragma once

#include <string>
#include <vector>

#include "diagnosis/results/result.h"

namespace stepscope::results {

// The runs in a file, or in the result files under a folder, oldest first. There is at least one. Throws InputError.
std::vector<Run> ReadResults(const std::string& path);

// Looks at the start of the file only. It is false for a trace, and for what is no regular file.
bool IsResultFile(const std::string& path);

// The regular files under a folder that are not hidden, oldest first. There are none for any other path.
std::vector<std::string> FilesUnder(const std::string& folder);

// Whether a file that was found in a folder has the name and the content of a result.
bool IsResultInFolder(const std::string& path);

}  // namespace stepscope::results
