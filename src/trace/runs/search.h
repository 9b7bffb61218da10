#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "base/core/warning.h"
#include "trace/runs/archives.h"

namespace stepscope::runs {

// Returns the names of the folders in which engines put traces of graph capture.
const std::set<std::string>& CaptureFolders();

struct Search {
  std::vector<std::filesystem::path> traces;
  // The folders that hold a server_args.json but no trace. That server's traces, if it has any, are in subfolders.
  std::set<std::filesystem::path> settings_folders;
  Warnings omissions;  // These name the places from which a server may be missing.
};

// Finds the files that may be traces in a folder or an archive, following links. If a folder has none, the archives
// in it are searched. Adds a warning for whatever cannot be read. Throws InputError if there is no trace.
Search SearchForTraces(const std::filesystem::path& place, bool with_captures, Archives& archives, Warnings& warnings);

// What a folder or an archive holds, within the reach of SearchForTraces().
struct Survey {
  std::vector<std::filesystem::path> trace_folders;
  // The files that are not traces. Beside a trace, JSON files are left out unread, since they are mostly more of them.
  std::vector<std::filesystem::path> others;
};
Survey SurveyPlace(const std::filesystem::path& place, Archives& archives, Warnings& warnings);

// Returns "X is a link to Y, which does not exist." for a dangling link, and an empty string for any other path.
std::string DescribeDanglingLink(const std::filesystem::path& path);

}  // namespace stepscope::runs
