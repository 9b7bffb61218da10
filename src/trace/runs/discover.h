#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "base/core/warning.h"
#include "knowledge/engines/file_name.h"
#include "trace/runs/archives.h"
#include "trace/runs/run.h"

namespace stepscope::runs {

struct TraceFile {
  std::filesystem::path path;
  engines::FileName name;
  std::int64_t bytes = 0;
  std::filesystem::file_time_type modified;
  int argument = 0;    // Which of the user's paths led to it.
  bool named = false;  // The user named the file itself, so it must be usable.
};

// The traces that the user's paths stand for: each file that is named, and from each folder or archive its newest run.
// `only` is as in Request. Adds to the run's warnings and other runs. Throws InputError where a path is missing or a
// folder has no trace.
std::vector<TraceFile> Discover(const std::vector<std::string>& paths, const std::set<std::string>& only,
                                Archives& archives, RunFacts& run);

// Every trace in these files and folders, whatever its run.
std::vector<TraceFile> DiscoverAll(const std::vector<std::string>& paths, Archives& archives, Warnings& warnings);

// The folders of graph-capture traces that lie beside the files.
std::vector<std::string> CaptureFoldersBeside(const std::vector<TraceFile>& files);

// `name` in the file's own folder, or in the run's where prefill and decode have a folder each. Empty if in neither.
std::filesystem::path FindBeside(const std::filesystem::path& file, std::string_view name);

}  // namespace stepscope::runs
