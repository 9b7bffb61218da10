#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "trace/model/reading.h"
#include "trace/model/trace.h"

// Recognises and reads trace files of any format. Only the table in formats.cc knows the formats.
namespace stepscope::formats {

// Returns whether the content is that of a trace. An unreadable file counts too, so that reading it reports the cause.
bool LooksLikeTrace(const std::filesystem::path& file);
// Returns whether a trace of some format could have this file's name.
bool MayNameTrace(const std::filesystem::path& file);
// Returns whether a file with this name and complete content is plain JSON that MayBeTrace() would skip.
bool IsOtherJson(const std::filesystem::path& file, std::string_view content);
// Returns whether a file found in a folder is worth reading, judging by its name and then by its content.
bool MayBeTrace(const std::filesystem::path& file);
// For a file that users mistake for a trace, returns what it is and what to do instead, such as "it is a log.
// Capture...". Returns an empty string for any other file.
std::string DescribeOtherFile(const std::filesystem::path& file);
struct StatedRank {
  int rank = 0, world_size = 0;
};
// Returns the rank that a trace states at its start, without reading its events. Only PyTorch's traces do.
std::optional<StatedRank> PeekRank(const std::filesystem::path& file);
// Checks whether the profiler has finished writing the file.
model::FileState CheckTrace(const std::filesystem::path& file);

// Returns one trace for each rank in the file. "-" is standard input. Damage is worked around and listed in the first
// trace's warnings. An unusable file throws InputError.
std::vector<model::Trace> ReadTraces(const std::string& path, const model::ReadOptions& options = {});

}  // namespace stepscope::formats
