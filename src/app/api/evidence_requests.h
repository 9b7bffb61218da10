#pragma once

#include <optional>
#include <string>
#include <vector>

#include "app/api/evidence_files.h"
#include "diagnosis/request_files/sglang_records.h"
#include "diagnosis/servers/evidence.h"

// Reads results and engines' request files, and decides which server answered each set of requests.
namespace stepscope::api {

// One run of a result, or all that an engine recorded in one series of files.
struct RequestSet {
  servers::Source::Kind kind = servers::Source::Kind::kResult;
  std::vector<std::string> paths;
  deployment::Server server;
  requests::Table table;
  std::vector<findings::Note> notes;
  std::string name;  // As in servers::RequestRun.
  bool is_whole_file = false;
  bool profiled = false;
  std::optional<std::size_t> owner;  // The index of the logged server, if the requests were in its log.
};

RequestSet SetOfRecords(request_files::SglangRequests read, const std::vector<std::string>& paths);

// Appends the sets in a result or a request file. Throws InputError if the user named the file and it has none.
void ReadRequestSets(const EvidenceFile& file, Progress& progress, Warnings& warnings, std::vector<RequestSet>& sets);

// Gives each set to the server whose engine, model, limits and times fit it. The sets that fit none, or several alike,
// are returned as new servers without names, one for each configuration.
std::vector<servers::Evidence> JoinRequestSets(std::vector<RequestSet> sets, std::vector<servers::Evidence>& known,
                                               Warnings& warnings);

}  // namespace stepscope::api
