#include "diagnosis/results/files.h"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <utility>

#include "base/core/error.h"
#include "base/core/pattern.h"
#include "base/core/text.h"
#include "base/io/rows.h"
#include "diagnosis/results/formats.h"
#include "diagnosis/results/reader.h"

namespace stepscope::results {
namespace {

namespace fs = std::filesystem;

// A trace is a single JSON object of up to gigabytes, so only the start of a file is checked.
constexpr std::size_t kSniffedBytes = 1 << 16;

std::vector<Run> RunsInFile(const std::string& path) {
  std::vector<Run> runs;
  io::ReadRows(path, [&](std::string_view text, std::int64_t line) {
    const Json row = ParseJson(text);
    if (row.is_null()) throw InputError(io::DescribeBadRow(text, line, path));
    for (Run& run : ReadRuns(row)) {
      run.file = path;
      run.line = line;
      runs.push_back(std::move(run));
    }
    return true;
  });
  return runs;
}

// `bench` can save one run in several files, and InferenceX collects its files into one more.
bool IsCopyOf(Run a, const Run& b) {
  a.file = b.file;
  a.line = b.line;
  if (a.date.empty() || b.date.empty()) a.date = b.date;
  return a == b;
}

std::vector<Run> RunsInFolder(const std::string& folder) {
  std::vector<Run> runs;
  for (const std::string& path : FilesUnder(folder)) {
    if (!IsResultInFolder(path)) continue;
    std::vector<Run> found = RunsInFile(path);
    std::erase_if(found, [&](const Run& run) {
      return std::ranges::any_of(
          runs, [&](const Run& other) { return run.duration_s == other.duration_s && IsCopyOf(run, other); });
    });
    std::ranges::move(found, std::back_inserter(runs));
  }
  // Copying a folder changes the times of its files, but not the dates in them.
  if (std::ranges::none_of(runs, [](const Run& run) { return run.date.empty(); }))
    std::ranges::stable_sort(runs, {}, &Run::date);
  return runs;
}

}  // namespace

std::vector<Run> ReadResults(const std::string& path) {
  std::error_code ignored;
  std::vector<Run> runs = fs::is_directory(path, ignored) ? RunsInFolder(path) : RunsInFile(path);
  if (!runs.empty()) return runs;
  throw InputError(
      fmt::format("{} holds no benchmark result. Pass the JSON or JSONL file of `stepscope bench`, SGLang's client, "
                  "`vllm bench serve --save-result`, InferenceX, AIPerf or GuideLLM, or a folder of such files.",
                  path));
}

bool IsResultFile(const std::string& path) {
  std::error_code ignored;
  if (!fs::is_regular_file(path, ignored)) return false;
  io::SourceState state;
  const std::string start = io::Decode(io::OpenFile(path, state), state)->ReadUpTo(kSniffedBytes);
  static const Pattern kKeyOfTrace(R"re("(traceEvents|ph)"\s*:)re");
  return HasKeyOfResult(start) && !kKeyOfTrace.FoundIn(start);
}

std::vector<std::string> FilesUnder(const std::string& folder) {
  std::vector<std::pair<fs::file_time_type, std::string>> found;
  std::error_code error, ignored;
  for (fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error), end;
       !error && entry != end; entry.increment(error)) {
    if (entry->path().filename().native().starts_with('.')) {
      entry.disable_recursion_pending();
    } else if (entry->is_regular_file(ignored)) {
      found.emplace_back(entry->last_write_time(ignored), entry->path());
    }
  }
  std::ranges::sort(found);
  std::vector<std::string> files;
  files.reserve(found.size());
  for (auto& [time, path] : found) files.push_back(std::move(path));
  return files;
}

bool IsResultInFolder(const std::string& path) {
  static const Pattern kName(R"(\.(json|jsonl|ndjson)(\.(gz|zst|xz|bz2))?$)");
  return kName.FoundIn(Lower(path)) && !NamesPartOfResult(path) && IsResultFile(path);
}

}  // namespace stepscope::results
