#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "trace/model/reading.h"
#include "trace/model/trace.h"

// What a trace file is, whatever its format. The table in formats.cc lists the formats; no other code knows them.
namespace stepscope::formats {

// Whether its content is that of a trace. One that cannot be read counts, so that reading it reports why.
bool LooksLikeTrace(const std::filesystem::path& file);
bool MayNameTrace(const std::filesystem::path& file);
// Whether a file of this name and whole content is plain JSON that MayBeTrace() would pass over.
bool IsOtherJson(const std::filesystem::path& file, std::string_view content);
// Whether a file that was found in a folder is worth reading: by its name, else by its content.
bool MayBeTrace(const std::filesystem::path& file);
// For a file that is no trace: what it is and what to do instead, as in "it is a log. Capture...". Empty where it is of
// no kind that users mistake for a trace.
std::string DescribeOtherFile(const std::filesystem::path& file);
// For a file that may still be being written.
model::FileState CheckTrace(const std::filesystem::path& file);

// "-" is standard input. Gives one trace, or one for each rank of a merged file. Damage is worked round and listed in
// the first trace's warnings; an unusable file throws InputError.
std::vector<model::Trace> ReadTraces(const std::string& path, const model::ReadOptions& options = {});

}  // namespace stepscope::formats
