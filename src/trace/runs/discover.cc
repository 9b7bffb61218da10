#include "trace/runs/discover.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "base/core/error.h"
#include "base/core/units.h"
#include "base/io/archive.h"
#include "trace/runs/search.h"
#include "trace/runs/sweep.h"

namespace stepscope::runs {
namespace {

namespace fs = std::filesystem;
using RunFiles = std::vector<TraceFile>;

// Ranks stamp their names as each finishes writing, which can take minutes.
constexpr std::int64_t kWidestStampSpread = 300;

bool IsStageFolder(const fs::path& folder) { return folder.filename() == "prefill" || folder.filename() == "decode"; }

TraceFile Describe(const fs::path& path, bool named) {
  std::error_code ignored;
  const bool regular = fs::is_regular_file(path, ignored);
  return {.path = path,
          .name = engines::ParseFileName(path.filename().string()),
          .bytes = regular ? static_cast<std::int64_t>(fs::file_size(path, ignored)) : 0,
          .modified = fs::last_write_time(path, ignored),
          .named = named};
}

std::vector<TraceFile> TracesIn(const fs::path& folder, bool with_captures, Archives& archives, Warnings& warnings) {
  std::vector<TraceFile> files;
  for (const fs::path& file : SearchForTraces(folder, with_captures, archives, warnings))
    files.push_back(Describe(file, false));
  std::sort(files.begin(), files.end(), [](const TraceFile& a, const TraceFile& b) {
    return std::tuple(a.path.parent_path(), a.name.time_s, a.path) <
           std::tuple(b.path.parent_path(), b.name.time_s, b.path);
  });
  return files;
}

bool CanJoin(const RunFiles& run, const TraceFile& file) {
  const engines::FileName& name = file.name;
  const engines::FileName& first = run.front().name;
  if (name.engine != first.engine || name.run != first.run || name.names_rank() != first.names_rank()) {
    if (!(name.merged || first.merged) || name.engine != first.engine || name.run != first.run) return false;
  }
  const bool same_folder = file.path.parent_path() == run.front().path.parent_path();
  if (name.time_s && first.time_s && std::abs(*name.time_s - *first.time_s) > kWidestStampSpread) return false;
  // Names that say nothing are told apart by content, once they are read.
  if (!name.names_rank() && name.engine == nullptr) return same_folder;
  return std::none_of(run.begin(), run.end(), [&](const TraceFile& other) {
    return other.name.rank == name.rank && other.name.coordinates == name.coordinates &&
           other.name.stage == name.stage && other.name.merged == name.merged;
  });
}

std::vector<RunFiles> GroupIntoRuns(std::vector<TraceFile> files) {
  std::vector<RunFiles> runs;
  // The runs that a file could join at all, so that many unrelated files take linear time.
  std::map<std::tuple<const engines::Engine*, std::string, fs::path>, std::vector<std::size_t>> alike;
  for (TraceFile& file : files) {
    const auto distance = [&](const RunFiles& run) {
      return std::pair(run.back().path.parent_path() != file.path.parent_path(),
                       std::abs(run.back().name.time_s.value_or(0) - file.name.time_s.value_or(0)));
    };
    const bool says_nothing = !file.name.names_rank() && file.name.engine == nullptr;
    auto& candidates = alike[{file.name.engine, file.name.run, says_nothing ? file.path.parent_path() : fs::path()}];
    RunFiles* nearest = nullptr;
    for (const std::size_t index : candidates) {
      RunFiles& run = runs[index];
      if (CanJoin(run, file) && (nearest == nullptr || distance(run) <= distance(*nearest))) nearest = &run;
    }
    if (nearest == nullptr) candidates.push_back(runs.size());
    (nearest != nullptr ? *nearest : runs.emplace_back()).push_back(std::move(file));
  }
  return runs;
}

// Copying resets modification times, so a time in the names counts first where all runs have one.
void SortNewestFirst(std::vector<RunFiles>& runs) {
  const auto stamp = [](const RunFiles& run) -> std::string {
    static const Pattern kEpoch(R"((?P<time>\d{10}(\.\d+)?|\d{8}-\d{6}))");
    if (run.front().name.time_s) return std::to_string(*run.front().name.time_s);
    const auto groups = kEpoch.Match(run.front().name.run);
    return groups ? groups->at("time") : "";
  };
  const bool stamped = std::none_of(runs.begin(), runs.end(), [&](const RunFiles& run) { return stamp(run).empty(); });
  const auto age = [&](const RunFiles& run) {
    fs::file_time_type latest = fs::file_time_type::min();
    for (const TraceFile& file : run) latest = std::max(latest, file.modified);
    return std::tuple(stamped ? stamp(run) : "", latest, run.front().path);
  };
  std::sort(runs.begin(), runs.end(), [&](const RunFiles& a, const RunFiles& b) { return age(a) > age(b); });
}

// `profile` gives each stage, and each concurrency of a sweep, a folder of its own.
bool AreOfOneProfile(const fs::path& a, const fs::path& b) {
  const auto of_sweep = [](const fs::path& folder) { return !LoadOfFolder(folder).empty(); };
  return a.parent_path() == b.parent_path() && ((IsStageFolder(a) && IsStageFolder(b)) || (of_sweep(a) && of_sweep(b)));
}

RunFiles NewestRun(const fs::path& folder, const std::set<std::string>& only, Archives& archives, RunFacts& facts) {
  std::vector<TraceFile> files = TracesIn(folder, false, archives, facts.warnings);
  const auto left_out = [&](const TraceFile& file) { return !only.contains(archives.Named(file.path)); };
  if (!std::ranges::all_of(files, left_out)) std::erase_if(files, left_out);
  const auto frontend = [](const TraceFile& file) { return file.name.frontend; };
  if (!std::all_of(files.begin(), files.end(), frontend)) std::erase_if(files, frontend);
  std::vector<RunFiles> runs = GroupIntoRuns(std::move(files));
  SortNewestFirst(runs);

  RunFiles chosen = std::move(runs.front());
  runs.erase(runs.begin());
  std::set<fs::path> folders = {chosen.front().path.parent_path()};
  std::erase_if(runs, [&](const RunFiles& run) {
    const fs::path other = run.front().path.parent_path();
    if (!AreOfOneProfile(*folders.begin(), other) || !folders.insert(other).second) return false;
    chosen.insert(chosen.end(), run.begin(), run.end());
    return true;
  });
  const auto merged = [](const TraceFile& file) { return file.name.merged; };
  if (!std::all_of(chosen.begin(), chosen.end(), merged)) {
    std::erase_if(chosen, merged);
    // A prefix on the ranks' names is not on the merged file's.
    std::erase_if(runs,
                  [&](const RunFiles& run) { return merged(run[0]) && chosen[0].name.run.ends_with(run[0].name.run); });
  }
  for (const RunFiles& run : runs) {
    for (const TraceFile& file : run) facts.other_runs.insert(file.path);
  }
  if (!runs.empty()) {
    facts.warnings.push_back(
        {"several_runs",
         fmt::format("{} holds several runs. This is the newest ({}); left out {}, such as {}. Name a "
                     "run's files to read that one.",
                     folder.string(), chosen.front().path.string(), FormatCount(std::ssize(runs), "other"),
                     runs.front().front().path.string()),
         std::ssize(runs)});
  }
  return chosen;
}

template <typename FromFolder>
std::vector<TraceFile> Expand(const std::vector<std::string>& paths, FromFolder from_folder) {
  std::vector<TraceFile> files;
  std::set<fs::path> seen;
  for (int argument = 0; argument < std::ssize(paths); ++argument) {
    const fs::path path = paths[argument];
    std::error_code error;
    if (path != "-" && !fs::exists(path, error)) {
      const std::string link = DescribeDanglingLink(path);
      if (error)
        throw InputError(fmt::format("cannot read {}: {}. Check its folders.", path.string(), error.message()));
      throw InputError((link.empty() ? path.string() + " does not exist." : link) +
                       " Pass a trace or the folder that holds it.");
    }
    const bool holds_files = fs::is_directory(path, error) || (path != "-" && io::IsArchive(path));
    for (TraceFile& file : holds_files ? from_folder(path) : RunFiles{Describe(path, true)}) {
      file.argument = argument;
      const fs::path real = fs::canonical(file.path, error);
      if (seen.insert(error ? file.path : real).second) files.push_back(std::move(file));
    }
  }
  return files;
}

}  // namespace

std::vector<TraceFile> Discover(const std::vector<std::string>& paths, const std::set<std::string>& only,
                                Archives& archives, RunFacts& run) {
  std::vector<TraceFile> files =
      Expand(paths, [&](const fs::path& folder) { return NewestRun(folder, only, archives, run); });
  // A shell's wildcard names the merged file along with the ranks that it repeats.
  const std::vector<TraceFile> all = files;
  std::erase_if(files, [&](const TraceFile& file) {
    return file.name.merged && std::any_of(all.begin(), all.end(), [&](const TraceFile& other) {
             return other.name.names_rank() && other.name.run.ends_with(file.name.run);
           });
  });
  return files;
}

std::vector<TraceFile> DiscoverAll(const std::vector<std::string>& paths, Archives& archives, Warnings& warnings) {
  return Expand(paths, [&](const fs::path& folder) { return TracesIn(folder, true, archives, warnings); });
}

fs::path FindBeside(const fs::path& file, std::string_view name) {
  std::error_code ignored;
  if (!fs::is_regular_file(file, ignored)) return {};
  const fs::path folder = file.parent_path();
  if (fs::exists(folder / name, ignored)) return folder / name;
  const fs::path whole = fs::absolute(file, ignored).lexically_normal().parent_path();
  return IsStageFolder(whole) && fs::exists(whole.parent_path() / name, ignored) ? whole.parent_path() / name
                                                                                 : fs::path();
}

std::vector<std::string> CaptureFoldersBeside(const std::vector<TraceFile>& files) {
  std::set<std::string> folders;
  for (const TraceFile& file : files) {
    for (const std::string& name : CaptureFolders()) {
      if (const fs::path folder = FindBeside(file.path, name); !folder.empty()) folders.insert(folder);
    }
  }
  return {folders.begin(), folders.end()};
}

}  // namespace stepscope::runs
