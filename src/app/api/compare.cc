#include "app/api/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

#include "app/api/evidence.h"
#include "base/core/error.h"
#include "base/io/archive.h"
#include "diagnosis/results/files.h"
#include "trace/formats/formats.h"

namespace stepscope::api {

namespace {

// More runs add little accuracy, and each has to be read in full.
constexpr int kMaxRunsOfFolder = 12;

// Reads a folder's newest run, and the older runs that have the same configuration.
void ReadRepeats(runs::Request reading, const catalog::Catalog& catalog, Progress& progress, diff::Runs& repeats) {
  const std::size_t newest = repeats.size();
  int read = 0;
  do {
    diff::Run run = runs::ReadRun(reading, catalog, progress, diff::MakeDigest);
    reading.only = run.other_runs;
    std::erase_if(run.warnings, [](const Warning& warning) { return warning.code == "several_runs"; });
    if (read++ == 0 || diff::HaveSameConfiguration(run.AllSettings(), repeats[newest].AllSettings()))
      repeats.push_back(std::move(run));
  } while (!reading.only.empty() && read < kMaxRunsOfFolder);
  if (read == 1) return;
  const auto used = static_cast<std::int64_t>(repeats.size() - newest);
  repeats[newest].warnings.push_back(
      {"several_runs",
       fmt::format("{} holds several runs. Of the newest {}, those with the same server arguments as {} are used as "
                   "repeats: {}. To compare one run or one server alone, give its folder or file.",
                   reading.paths[0], read, repeats[newest].traces.front().first.path, FormatCount(used, "run")),
       read - 1});
}

bool IsTraceOrArchive(const std::string& file) {
  return (formats::MayBeTrace(file) && !results::IsResultFile(file)) || io::IsArchive(file);
}

// A folder with both results and traces, as `profile` writes, counts as traces.
bool HoldsResults(const std::string& path) {
  const std::vector<std::string> files = results::FilesUnder(path);
  if (files.empty()) return results::IsResultFile(path);
  return std::ranges::none_of(files, IsTraceOrArchive) && std::ranges::any_of(files, results::IsResultInFolder);
}

diff::Both<std::vector<std::string>> AllPaths(const ComparisonRequest& request) {
  diff::Both<std::vector<std::string>> paths = request.more_paths;
  for (const int side : {0, 1}) paths[side].insert(paths[side].begin(), request.paths[side]);
  if (std::ranges::count(paths.before, "-") + std::ranges::count(paths.after, "-") > 1) {
    throw InputError("standard input can be only one of the two runs. Give the other as a file.");
  }
  return paths;
}

bool HoldsTraces(const std::string& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored)
             ? formats::LooksLikeTrace(path) || io::IsArchive(path)
             : std::ranges::any_of(results::FilesUnder(path), IsTraceOrArchive);
}

}  // namespace

ComparedInput FindComparedInput(const diff::Both<std::string>& paths) {
  const diff::Both<bool> results{HoldsResults(paths.before), HoldsResults(paths.after)};
  if (results.before && results.after) return ComparedInput::kResults;
  // A folder of results may also hold the server's log, which is then compared with the other side's.
  const diff::Both<bool> servers{IsServerEvidence(paths.before), IsServerEvidence(paths.after)};
  if (servers.before && servers.after) return ComparedInput::kServers;
  for (const int side : {0, 1}) {
    // If the other path is of no known kind, it is a pipe or a bad file, and the reader gives the better message.
    const std::string& other = paths[1 - side];
    if (results[side] && !servers[1 - side]) {
      if (!HoldsTraces(other)) return ComparedInput::kResults;
      throw InputError(
          fmt::format("{} is a benchmark result, but {} is not. Give two results or two traces.", paths[side], other));
    }
    if (!servers[side]) continue;
    if (!results[1 - side] && !HoldsTraces(other)) return ComparedInput::kServers;
    throw InputError(
        fmt::format("{} holds a server's log or metrics, but {} holds {}. Give two logs, two results or "
                    "two traces. To compare a log that lies beside traces, give the log's own path.",
                    paths[side], other, results[1 - side] ? "benchmark results" : "traces"));
  }
  return ComparedInput::kTraces;
}

server_diff::Comparison CompareServers(const ComparisonRequest& request, Progress& progress) {
  const diff::Both<std::vector<std::string>> paths = AllPaths(request);
  if (request.options.rank) throw InputError("--rank applies only to traces. Leave it out to compare logs.");
  server_diff::Sides<std::vector<server_diff::Run>> runs;
  Warnings all_warnings;
  for (const int side : {0, 1}) {
    for (const std::string& path : paths[side]) {
      server_diff::Run& run = runs[side].emplace_back(server_diff::Run{.path = path});
      Warnings warnings;
      for (servers::Evidence& evidence :
           ReadEvidence({.paths = {path}, .strict = request.input.request.strict}, progress, warnings))
        run.servers.push_back(servers::Analyse(std::move(evidence)));
      for (Warning& warning : warnings) {
        warning.message.insert(0, side == 0 ? "before: " : "after: ");
        all_warnings.push_back(std::move(warning));
      }
    }
  }
  server_diff::Comparison comparison = server_diff::Compare(runs, request.options.fail_above);
  comparison.warnings = std::move(all_warnings);
  return comparison;
}

results::Comparison CompareResults(const ComparisonRequest& request) {
  const diff::Both<std::vector<std::string>> paths = AllPaths(request);
  std::array<std::vector<results::Source>, 2> sides;
  for (const int side : {0, 1}) {
    for (const std::string& path : paths[side]) sides[side].push_back({path, results::ReadResults(path)});
  }
  return results::Compare(std::move(sides), request.options.fail_above);
}

diff::Result Compare(const ComparisonRequest& request, Progress& progress) {
  const diff::Both<std::vector<std::string>> paths = AllPaths(request);
  const catalog::Catalog catalog = LoadCatalog(request.input);
  diff::Both<diff::Runs> both;
  for (const int side : {0, 1}) {
    for (const std::string& path : paths[side]) {
      runs::Request reading = request.input.request;
      reading.paths = {path};
      ReadRepeats(std::move(reading), catalog, progress, both[side]);
    }
  }
  return diff::Compare(both, request.options);
}

}  // namespace stepscope::api
