#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "trace/model/reading.h"
#include "trace/model/trace.h"

// What a trace file is, whatever its format. The table in formats.cc lists the formats; no other code knows them.
namespace stepscope::formats {

// Whether its content is that of a trace. One that cannot be read counts, so that reading it reports why.
bool LooksLikeTrace(const std::filesystem::path& file);
bool MayNameTrace(const std::filesystem::path& file);
// Whether a file that was found in a folder is worth reading: by its name, else by its content.
bool MayBeTrace(const std::filesystem::path& file);
// For a file that may still be being written.
model::FileState CheckTrace(const std::filesystem::path& file);

// "-" is standard input. Gives one trace, or one for each rank of a merged file. Damage is worked round and listed in
// the first trace's warnings; an unusable file throws InputError.
std::vector<model::Trace> ReadTraces(const std::string& path, const model::ReadOptions& options = {});

}  // namespace stepscope::formats
