#pragma once

#include <filesystem>
#include <set>
#include <string>
#include <vector>

#include "base/core/progress.h"
#include "base/core/warning.h"
#include "diagnosis/servers/evidence.h"
#include "trace/runs/archives.h"

// Sorts the user's paths, by their content, into traces and the files that describe a server over time.
namespace stepscope::api {

struct EvidenceFile {
  servers::Source::Kind kind = servers::Source::Kind::kLog;
  // A log or a request file may come in pieces, which are read one after another. Any other file is one piece.
  std::vector<std::string> pieces;
  bool named = false;  // The user named the file itself, so it must be usable.

  const std::string& path() const { return pieces.back(); }
};

struct SortedInputs {
  std::vector<std::string> traces;  // The paths for the trace reader, which also says what is wrong with unknown ones.
  std::set<std::filesystem::path> trace_folders;  // The folders among them that hold a trace, as FolderOf() has them.
  std::vector<EvidenceFile> files;
};

// Returns the absolute folder of a file, or an empty path for a pipe.
std::filesystem::path FolderOf(const std::string& file);
// Returns whether `inner` is the folder or lies below it.
bool IsWithin(const std::filesystem::path& inner, const std::filesystem::path& folder);

// Returns whether a file in a folder may be read as a log, a piece of one, a page, a history or requests.
bool IsEvidenceFile(const std::filesystem::path& file);

// Decides which members of an archive, other than those of a traced run, are unpacked.
bool IsEvidenceMember(const std::filesystem::path& name, std::string_view first_bytes);

// Pipes are not used up. Throws InputError or Cancelled.
SortedInputs SortInputs(const std::vector<std::string>& paths, runs::Archives& archives, Progress& progress,
                        Warnings& warnings);

}  // namespace stepscope::api
