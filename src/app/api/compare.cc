#include "app/api/compare.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <filesystem>
#include <utility>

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

}  // namespace

bool AreResults(const diff::Both<std::string>& paths) {
  const bool before = HoldsResults(paths.before), after = HoldsResults(paths.after);
  if (before == after) return before;
  const std::string& other = paths[before ? 1 : 0];
  // If the other path is not a trace, it is a pipe or a bad result, and the result reader gives the better message.
  std::error_code ignored;
  const bool is_trace = std::filesystem::is_regular_file(other, ignored)
                            ? formats::LooksLikeTrace(other) || io::IsArchive(other)
                            : std::ranges::any_of(results::FilesUnder(other), IsTraceOrArchive);
  if (!is_trace) return true;
  throw InputError(fmt::format("{} is a benchmark result, but {} is not. Give two results or two traces.",
                               paths[before ? 0 : 1], other));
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
