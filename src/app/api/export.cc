#include "app/api/export.h"

#include <algorithm>
#include <utility>

#include "app/api/evidence.h"
#include "app/api/evidence_traces.h"
#include "app/api/profiled_requests.h"
#include "base/core/error.h"
#include "base/core/text.h"

namespace stepscope::api {
namespace {

// Returns the files from which a server's table of requests may come.
std::string FilesOfTable(const servers::Evidence& evidence, const requests::Table& table) {
  using enum servers::Source::Kind;
  std::vector<std::string> paths;
  for (const servers::Source& source : evidence.sources) {
    if (table.from_client ? source.kind == kResult : source.kind == kLog || source.kind == kRequests)
      paths.push_back(source.path);
  }
  return Join(paths, ", ");
}

void AddLoadsOfServer(servers::Evidence evidence, const runs::Archives& archives, std::vector<exporter::Load>& loads) {
  if (evidence.runs.empty()) evidence.runs.resize(1);
  evidence.runs[evidence.shown_run].table = std::move(evidence.requests);
  for (servers::RequestRun& run : evidence.runs) {
    // A benchmark that ran only under the profiler has its requests in its result too.
    const bool is_repeated = std::ranges::any_of(loads, [&](const exporter::Load& load) {
      return load.has_traces() && load.table.start_ns == run.table.start_ns;
    });
    if (run.table.empty() || is_repeated) continue;
    exporter::Load& load = loads.emplace_back();
    load.path = archives.RestoreNames(FilesOfTable(evidence, run.table));
    load.name = std::move(run.name);
    load.profiled = evidence.requests_profiled;
    load.table = std::move(run.table);
    load.server = evidence.server;
  }
}

std::vector<exporter::Load> ReadLoads(const std::vector<runs::Identity>& traces, SortedInputs inputs,
                                      const runs::Archives& archives, Progress& progress, Warnings& warnings) {
  std::vector<exporter::Load> loads;
  for (ProfiledRequests& read : ReadProfiledRequests(traces, inputs, archives, warnings)) {
    read.load.server.name = FolderOf(read.path).filename();
    if (!read.load.table.empty()) loads.push_back({std::move(read.load), read.path, read.traces, /*profiled=*/true});
  }
  DropFilesOfOtherRuns(traces, archives, inputs);
  for (servers::Evidence& evidence : ReadEvidenceFiles(inputs, archives, progress, warnings)) {
    for (const findings::Note& note : evidence.notes) {
      if (note.code == "profiled_runs") warnings.push_back({note.code, note.text});
    }
    AddLoadsOfServer(std::move(evidence), archives, loads);
  }
  for (Warning& warning : warnings) warning.message = archives.RestoreNames(warning.message);
  return loads;
}

}  // namespace

exporter::Summary Export(const Input& input, const exporter::Options& options, Progress& progress) {
  runs::Archives archives(progress, {}, IsEvidenceMember);
  try {
    Warnings of_search;
    const SortedInputs inputs = SortInputs(input.request.paths, archives, progress, of_search);
    runs::Request request = input.request;
    request.paths = inputs.traces;
    request.archives = &archives;
    const auto read_loads = [&](const std::vector<runs::Identity>& traces, Warnings& warnings) {
      warnings.insert(warnings.end(), of_search.begin(), of_search.end());
      return ReadLoads(traces, inputs, archives, progress, warnings);
    };
    return exporter::Export(request, LoadCatalog(input), options, progress,
                            input.request.paths.empty() ? exporter::LoadReader() : read_loads);
  } catch (const InputError& error) {
    throw InputError(archives.RestoreNames(error.what()));
  }
}

}  // namespace stepscope::api
