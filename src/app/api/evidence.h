#pragma once

#include <set>
#include <string>
#include <vector>

#include "app/api/evidence_files.h"
#include "base/core/progress.h"
#include "base/core/warning.h"
#include "diagnosis/servers/evidence.h"

// Reads logs, saved /metrics pages, histories, results and request files, and decides which of them describe the same
// server.
namespace stepscope::api {

// Returns whether the path is a log, a /metrics page, a history, or a folder or archive that has some of these and no
// trace. It does not use up a pipe or standard input ("-"). Throws InputError if a named file cannot be read.
bool IsServerEvidence(const std::string& path);

struct EvidenceRequest {
  std::vector<std::string> paths;
  bool strict = false;  // Damaged input is an error.
};

// Returns one entry for each server in the paths, with distinct names. It does not read results. Throws InputError if
// there is none, or Cancelled.
std::vector<servers::Evidence> ReadEvidence(const EvidenceRequest& request, Progress& progress, Warnings& warnings);

// Does the same for files that are already sorted, but may return none. The paths in the result are still those of
// unpacked files.
std::vector<servers::Evidence> ReadEvidenceFiles(const SortedInputs& inputs, const runs::Archives& archives,
                                                 Progress& progress, Warnings& warnings);

// Adds a number to each name that an earlier server, or `taken`, already has.
void MakeNamesDistinct(const std::vector<servers::Evidence*>& servers, std::set<std::string> taken = {});

}  // namespace stepscope::api
